"""An input unlike the training data gets its right class or none, wherever it is asked."""

import csv
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient

import polynas
from polynas import he
from polynas.api import open_bundle
from polynas.data.batches import Batches
from polynas.data.taming import Usual, traits_of
from polynas.refusal import logit_limit
from polynas.serving import make_app
from tests import hard_data
from tests.helpers import ROOT, finish, load_data, save_bundle, training
from tests.test_docs import blocks
from workers.guard import fitted_guard


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A deep polynomial and a shallow one, of pale scans."""
    folder = tmp_path_factory.mktemp("scans")
    data = {"name": None, "path": str(Path(hard_data.scans(folder), "usual"))}
    model = {"he": True, "stem": "strided", "decomposition": "ccp", "pool": "avg", "dropblock": 0}
    model |= {"alpha": 0.3, "init": "torch", "widths": [8, 16, 32]}
    for name, depths in (("deep", [1, 3, 2]), ("shallow", [1, 0, 0])):
        run = training(model | {"blocks": depths}, data, recipe="fast", epochs=12, batch_size=32)
        save_bundle(finish(run), folder / name)
    return folder


def predicted(cli, *words):
    return json.loads(cli("predict", *words, "--json").out)


@pytest.mark.slow
@pytest.mark.parametrize("spoilt", ["edge", "contrast"])
def test_spoilt_scans_are_mostly_right_and_never_surely_wrong(cli, home, spoilt):
    rows = predicted(cli, home / "deep", home / spoilt)
    wrong = [row for row in rows if row["class"] != Path(row["file"]).parent.name]
    assert not [row for row in wrong if row["class"] and row["probability"] >= 0.99]
    assert len(wrong) <= 0.1 * len(rows)
    found = json.loads(cli("evaluate", home / "deep", "--data", home / spoilt, "--json").out)
    assert found["accuracy"] == pytest.approx(1 - len(wrong) / len(rows))


@pytest.mark.slow
def test_every_way_to_ask_gives_the_same_class_or_none(cli, home, capsys):
    import mlflow

    files = [
        str(next((home / kind / digit).iterdir()))
        for kind in ("edge", "contrast")
        for digit in "017"
    ]
    shutil.copytree(home / "shallow", "model")
    bundle, network = open_bundle(Path("model"))
    inputs = torch.tensor(np.array([bundle.preprocessing.read(x) for x in files])).float()
    peaks = network(inputs).detach().abs().amax(dim=1).sort().values
    described = json.loads(Path("model/config.json").read_text())
    del described["sha256"]
    limit = float(peaks[2:4].mean())  # so that half of them are beyond it
    Path("model/config.json").write_text(json.dumps(described | {"logit_limit": limit}))

    rows = predicted(cli, "model", *files)
    classes = [row["class"] for row in rows]
    assert classes.count(None) == 3
    assert all(
        ("unlike the training data" in (x["reason"] or "")) == (x["class"] is None) for x in rows
    )
    table = csv.DictReader(cli("predict", "model", *files, "--csv").out.splitlines())
    assert [row["class"] or None for row in table] == classes

    for file in files:
        kind, digit = Path(file).parts[-3:-1]
        Path("asked", digit).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f"asked/{digit}/{kind}.png")
    assert json.loads(cli("evaluate", "model", "--data", "asked", "--json").out)["overflows"] == 3

    client = TestClient(make_app(*open_bundle(Path("model")), None))
    answers = [client.post("/predict", content=Path(x).read_bytes()).json() for x in files]
    assert [each["class"] for each in answers] == classes

    assert cli("export", "model", "--out", "served", "--format", "mlflow").code == 0
    answers = mlflow.pyfunc.load_model("served").predict([Path(x).read_bytes() for x in files])
    assert [each["class"] for each in answers] == classes

    assert cli("export", "model", "--out", "model.onnx").code == 0
    Path("example.py").write_text(*blocks(ROOT / "docs/export.md", "python"))
    for file, row in zip(files, rows, strict=True):
        shutil.copy(file, "photo.jpg")
        found = runpy.run_path("example.py")
        assert capsys.readouterr().out.startswith(row["class"] or "no class")
        assert found["inputs"][0] == pytest.approx(bundle.preprocessing.read(file), abs=1e-4)

    assert cli("he", "compile", "model", "--out", "server").code == 0
    owner = he.Client.keygen("server/client.json", "keys")
    Path("result").write_bytes(
        result := he.Server("server", "keys/public").run(owner.encrypt(files))
    )
    assert [each["class"] for each in owner.classify(result)] == classes
    done = cli("he", "decrypt", "result", "--keys", "keys", "--json")
    assert (done.code, [each["class"] for each in json.loads(done.out)]) == (0, classes)
    with pytest.raises(polynas.errors.RunError, match="unlike the training data"):
        owner.decrypt(result)


@pytest.mark.parametrize("standardize", ["dataset", "image"])
def test_validation_prepares_a_picture_as_predict_does(standardize):
    dataset = load_data(hard_data.by_brightness_and_grain("data"), standardize=standardize)
    rows = np.arange(300)
    usual = Usual(levels=(0.2, 0.8), brightness=(0.3, 0.7), contrast=(0.05, 0.1), roughness=0.06)
    steps = dataset.preprocessing.changed(usual=usual)
    [(images, _)] = Batches(dataset, torch.device("cpu")).in_order(rows, 300, usual)
    expected = np.array([steps.normalised(each) for each in dataset.decoded.read(rows)])
    assert np.abs(images.numpy() - expected).max() < 1e-4


def test_an_extreme_picture_stays_nearest_to_its_own_class_however_rare():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [990, 10])
    pictures = random.normal(0.5, 0.02 + 0.04 * labels[:, None, None, None], (1000, 8, 8, 1))
    usual = Usual.among(traits_of(pictures), labels, 0.25)
    extremes = random.normal(0.5, np.reshape([0.01, 0.4], (2, 1, 1, 1)), (2, 8, 8, 1))
    assert usual.tamed(extremes).std(axis=(1, 2, 3)) == pytest.approx([0.02, 0.06], rel=0.25)


def test_a_blemish_is_filled_and_a_black_and_white_picture_is_kept():
    usual = Usual(levels=(0.4, 0.9), brightness=(0.6, 0.8), contrast=(0.1, 0.2), roughness=1)
    pale = np.full((1, 12, 12, 1), 0.85)
    pale[:, 4:10, 5:8] = 0.45
    with_edge = pale * (np.arange(12)[:, None, None] > 0)
    assert usual.tamed(with_edge) == pytest.approx(pale, abs=0.01)
    assert np.corrcoef(usual.tamed(0.85 * (pale > 0.5)).ravel(), pale.ravel())[0, 1] > 0.99


def test_the_bounds_widen_where_tight_ones_would_erase_a_class():
    random = np.random.default_rng(0)
    for number in range(100):
        hard_data.save(f"data/good/{number}.png", random.normal(128, 20, (8, 8)))
        hard_data.save(
            f"data/bad/{number}.png", random.normal(128, 40 if number % 5 else 8, (8, 8))
        )
    dataset = load_data("data")
    batches, rows = Batches(dataset, torch.device("cpu")), np.arange(200)

    def logits(rows, usual):
        for images, _ in batches.in_order(rows, 50, usual):
            spread = images.std(dim=(1, 2, 3)) * 255 * dataset.preprocessing.std[0]
            yield torch.stack([(spread - 20).abs() - 7, 0 * spread], dim=1)

    assert 255 * fitted_guard(dataset, rows, logits).usual.contrast[0] < 9


def test_the_limit_suits_a_rare_class_and_ignores_a_wild_sample():
    labels = np.repeat([0, 1], [997, 3])
    peaks = np.where(labels, 20, 4).astype(np.float32)
    peaks[:2] = 1e9, np.inf
    assert 24 < logit_limit(peaks, labels) < 40


@pytest.mark.parametrize("count", [30, 200, 1000])
@pytest.mark.parametrize("spread", [0.05, 0.3, 1])
def test_the_limit_leaves_nearly_all_usual_inputs_their_class(count, spread):
    peaks = np.random.default_rng(0).lognormal(2, spread, (100, count))
    limits = np.array([logit_limit(each, np.zeros(count, int)) for each in peaks])
    assert (peaks[::-1] > limits[:, None]).mean() < 0.005
