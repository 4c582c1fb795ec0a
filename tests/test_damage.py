"""Every stored file, damaged in every way, gives the right answer or a clear refusal.

$POLYNAS_TEST_DAMAGES is how many places are tried for each file and each kind of damage.
"""

import json
import os
import random
import shutil
import zlib
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import polynas
import search
from polynas import he
from search.report.data import ReportData
from search.report.tables import summary_csv
from search.study.folder import RunFolder
from search.study.stored import read_run
from tests.helpers import (
    checkpoint_after_an_epoch,
    finish,
    image_folder,
    load_data,
    train_in_process,
    training,
)
from workers.checkpoint import ForeignCheckpointError

pytestmark = pytest.mark.slow
PLACES = int(os.environ.get("POLYNAS_TEST_DAMAGES", 2))
MODEL = {"he": True, "decomposition": "ccp", "blocks": 1, "widths": [4], "pool": "none"}
FEW = {"train_per_class": 4}
IMAGES = np.linspace(-1, 1, 64).reshape(1, 1, 8, 8)


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """Two runs' files, which differ in all that they hold."""
    folders = [tmp_path_factory.mktemp("home") for _ in range(2)]
    for seed, folder in enumerate(folders):
        with chdir(folder), pytest.MonkeyPatch.context() as patch:
            train_in_process(patch)
            train = {"epochs": 2, "seed": seed, "lr": {"values": [0.01, 0.02]}}
            space = {"data": {"name": "digits", **FEW}, "model": MODEL, "train": train}
            found = search.run_search(space, out="run", gpus=0)
            shutil.copytree(found.folder / "models" / str(found.front.trial[0]), "bundle")
            checkpoint_after_an_epoch(training(MODEL, FEW, epochs=2, seed=seed), "checkpoint")
            he.compile(polynas.load_model("bundle"), IMAGES).save("server")
            client = he.Client.keygen("server/client.json", "keys")
            Path("in.ct").write_bytes(client.encrypt(IMAGES))
    return folders


def damages(file, other):
    whole, rng = file.read_bytes(), random.Random(zlib.crc32(file.name.encode()))
    filled = np.flatnonzero(np.frombuffer(whole, np.uint8))
    yield from (b"", None, other.read_bytes() if other.exists() else b"{}")
    for _ in range(PLACES):
        # Half of the places are in the header.
        at = int(rng.choice(filled[: rng.choice([2000, len(filled)])]))
        yield whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        start = at - at % (size := rng.choice([16, 512, 4096]))
        yield whole[:start] + bytes(len(whole[start : start + size])) + whole[start + size :]
        yield whole[: rng.randrange(len(whole))]


def assert_never_believed(files, other_home, outcome, *, always_right=False):
    def everything_else():
        return {
            x: x.read_bytes()
            for x in Path().rglob("*")
            if x.is_file() and x != file and x.stat().st_size < 2**19
        }

    right, tally = outcome(), Counter()
    for file in files:
        whole = file.read_bytes()
        for number, damaged in enumerate(damages(file, other_home / file)):
            file.unlink() if damaged is None else file.write_bytes(damaged)
            before = everything_else()
            try:
                assert outcome() == right, (file, number)
                tally["right"] += 1
            except polynas.InputError as error:
                assert not always_right and file.parts[0] in str(error), (file, number, error)
                tally["refused"] += 1
            assert always_right or before.items() <= everything_else().items()
            file.write_bytes(whole)
    print(tally)
    assert tally.total() == len(files) * (3 + 3 * PLACES) > 0


@pytest.fixture
def other(homes):
    shutil.copytree(homes[0], ".", dirs_exist_ok=True)
    return homes[1]


def test_a_bundle(other):
    def answers():
        bundle, network = polynas.api.open_bundle(Path("bundle"))
        weights = {name: value.tolist() for name, value in network.state_dict().items()}
        return weights, bundle.classes, bundle.preprocessing, bundle.metrics

    assert_never_believed(sorted(Path("bundle").iterdir()), other, answers)


def test_a_checkpoint(other):
    def last_loss():
        try:
            run = training(MODEL, FEW, Path("checkpoint"), epochs=2)
        except ForeignCheckpointError:  # the other run's, which is whole
            run = training(MODEL, FEW, epochs=2)
        return finish(run).history[-1]["train_loss"]

    assert_never_believed([Path("checkpoint")], other, last_loss, always_right=True)


def test_a_run_folder(other):
    def results():
        run = read_run(RunFolder.at("run"))
        trials = [(x.history, x.candidate) for x in run.records]
        return summary_csv(ReportData.of(run)), trials, run.document.tree, run.sizes

    assert_never_believed([Path("run/study.db"), Path("run/.search.json")], other, results)


def test_the_cache(monkeypatch, caplog):
    monkeypatch.setenv("POLYNAS_CACHE", "other")
    load_data(image_folder("photos", count=5))
    [foreign] = Path("other").glob("decoded/*/entries/*")
    monkeypatch.setenv("POLYNAS_CACHE", "cache")

    def contents():
        dataset = load_data("photos")
        pixels = dataset.decoded.read(np.arange(12))
        return (
            pixels.tobytes(),
            dataset.digest,
            dataset.preprocessing,
            dataset.decoded.labels.tolist(),
        )

    load_data(image_folder("photos", count=6))
    [entry] = Path("cache").glob("decoded/*/entries/*")
    shutil.copytree(foreign, Path("swap", entry))
    assert_never_believed(sorted(entry.iterdir()), Path("swap"), contents, always_right=True)
    assert "was damaged, so it is decoded again" in caplog.text


def test_a_server_and_its_keys(other):
    def logits():
        result = he.Server("server", "keys/public").run(Path("in.ct").read_bytes(), workers=1)
        return he.Client("keys").decrypt(result).tolist()

    first, second, *_ = rotations = sorted(Path("keys/public").glob("rotate*"))
    files = [*Path("server").iterdir(), Path("keys/secret.key"), Path("keys/client.json")]
    assert_never_believed(
        [*files, Path("keys/public/relinearise.key"), rotations[-1]], other, logits
    )
    shutil.copy(first, second)
    with pytest.raises(polynas.InputError, match="another key"):
        logits()


def test_another_searchs_model_is_not_exported(other, cli):
    shutil.rmtree("run/models")
    for number in "01":
        shutil.copytree(other / "bundle", f"run/models/{number}")
    assert "is not the model that this search trained" in cli("export", "run", "--out", "a").err


def test_a_cut_checkpoint_starts_its_training_again_and_says_so(other, cli):
    Path("out").mkdir()
    Path("out/checkpoint.safetensors").write_bytes(Path("checkpoint").read_bytes()[:-9])
    code, out, _ = cli("train", "bundle", "--out", "out")
    assert code == 0 and "is damaged, so its training starts again" in out
    assert json.loads(Path("out/config.json").read_text())["metrics"]["val_accuracy"] > 0
