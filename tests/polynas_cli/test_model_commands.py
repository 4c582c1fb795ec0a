"""export, predict, evaluate, explain and fine-tuning."""

import csv
import json
import os
import re
import shlex
import shutil
import sys
import urllib.request
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

import polynas
from polynas.api import open_bundle, open_model, task_for
from polynas.bundle import Bundle
from polynas.data.dataset import load
from search.space.candidate import SOURCE
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.rule import Rule
from search.study.selection import choose
from search.study.store import Store
from search.study.stored import read_run
from search.tracking.client import DEFAULT_URI
from tests.helpers import (
    TINY,
    finish,
    load_data,
    running,
    save_bundle,
    save_image,
    training,
    wait_for,
    write,
)
from tests.search.harness import answers, free_port

COLOURS = {"50%_a&b $x$": (220, 20, 20), "<script>": (20, 220, 20), "=1+1": (20, 20, 220)}
RECIPE = {"epochs": 4, "batch_size": 8, "lr": 0.05, "augment": []}


def colour_folder(root, colours, count=20):
    for name, colour in colours.items():
        for number in range(count):
            save_image(Path(root, name, f"{number}.png"), tuple(x + number for x in colour))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    colour_folder(folder / "photos", COLOURS)
    data = {"name": None, "path": str(folder / "photos")}
    save_bundle(
        finish(training(TINY | {"phi": "batch", "dropblock": 0}, data, **RECIPE)), folder / "model"
    )
    return folder


@pytest.fixture(autouse=True)
def model_and_photos(home):
    shutil.copytree(home, ".", dirs_exist_ok=True)


def test_predict_names_classes_as_text_in_every_form(cli):
    rows = json.loads(cli("predict", "model", "photos", "--json", "--top", 9).out)
    assert len(rows) == 60
    assert all(row["class"] == Path(row["file"]).parent.name for row in rows)
    assert sum(rows[0][f"probability{x}"] for x in ("", "_2", "_3")) == pytest.approx(1, abs=1e-5)
    [row] = csv.DictReader(cli("predict", "model", "photos/=1+1/0.png", "--csv").out.splitlines())
    assert row["class"] == "'=1+1"
    table = cli("predict", "model", *(f"photos/{name}/0.png" for name in COLOURS)).out
    assert all(table.count(name) == 2 for name in COLOURS)
    assert cli("predict", "model", "photos/=1+1").out.endswith("In all: 20 × =1+1\n")


def test_one_damaged_file_costs_only_its_own_answer(cli):
    write("photos/=1+1/broken.png", "no picture")
    code, out, err = cli("predict", "model", "photos", "--json")
    assert (code, len(json.loads(out))) == (2, 60)
    assert "broken.png cannot be read" in err
    assert cli("predict", "model", "photos", "absent.png") == (
        2,
        "",
        "Error: absent.png does not exist.\n",
    )
    assert "takes image files" in cli("predict", "model", write("a.wav", "")).err


def test_recordings_are_predicted_and_explained(cli):
    for name, pitch in (("low", 200), ("high", 3000)):
        Path("sounds", name).mkdir(parents=True)
        for number in range(12):
            wave = np.sin(2 * np.pi * (pitch + 9 * number) * np.arange(8000) / 8000)
            soundfile.write(f"sounds/{name}/{number}.wav", wave / 2, 8000)
    run = training(TINY, {"name": None, "path": "sounds"}, **RECIPE | {"epochs": 12})
    save_bundle(finish(run), "listener")
    rows = json.loads(cli("predict", "listener", "sounds", "--json").out)
    right = [row["class"] == Path(row["file"]).parent.name for row in rows]
    evaluated = json.loads(cli("evaluate", "listener", "--split", "all", "--json").out)
    assert sum(right) / 24 == evaluated["accuracy"] > 0.9
    assert cli("explain", "listener", "sounds/low/0.wav").code == 0
    assert "takes audio files" in cli("evaluate", "listener", "--data", "photos").err


def test_evaluate_keeps_to_the_test_split_of_its_own_data_wherever_that_is(cli):
    for flags in ((), ("--data", "photos")):
        found = json.loads(cli("evaluate", "model", "--json", *flags).out)
        assert (found["split"], found["samples"], found["accuracy"]) == ("test", 6, 1)


def test_evaluate_never_passes_training_samples_off_as_a_test(cli):
    colour_folder("own", COLOURS, count=12)
    write("own.yaml", json.dumps({"model": TINY, "train": {"epochs": 1, "batch_size": 8}}))
    assert cli("train", "own.yaml", "--data", "own", "--out", "trained").code == 0
    assert "may now hold" not in cli("evaluate", "trained").out
    save_image("own/<script>/new.png", (0, 200, 0))
    code, _, err = cli("evaluate", "trained")
    assert code == 2 and "has changed since this model was trained" in err
    code, out, _ = cli("evaluate", "trained", "--split", "test")
    assert code == 0 and "may now hold its training samples" in out


def test_given_splits_may_grow_but_not_be_drawn_again(cli):
    for n in range(24):
        save_image(f"own/{'train' if n < 20 else 'test'}/{'ab'[n % 2]}/{n}.png", (9 * n, 0, 0))
    write("own.yaml", json.dumps({"model": TINY, "train": {"epochs": 1, "batch_size": 8}}))
    assert cli("train", "own.yaml", "--data", "own", "--out", "trained").code == 0
    save_image("own/test/a/new.png", (0, 200, 0))
    assert cli("evaluate", "trained").code == 0
    Path("own/train/a/0.png").rename("own/test/a/0.png")
    assert "has changed since this model was trained" in cli("evaluate", "trained").err


def test_corrected_groups_never_move_the_test_split_unnoticed(cli):
    def list_patients(patient_of):
        rows = (f"{n}.png,{'ab'[n % 2]},{patient_of(n)}" for n in range(48))
        write("own/labels.csv", "\n".join(["file,label,patient", *rows]))

    for n in range(48):
        save_image(f"own/{n}.png", (5 * n, 0, 0))
    list_patients(lambda n: f"p{n // 2}")
    write("own.yaml", json.dumps({"model": TINY, "train": {"epochs": 1, "batch_size": 8}}))
    assert cli("train", "own.yaml", "--data", "own", "--out", "trained").code == 0
    list_patients(lambda n: f"renamed{n // 2}")
    assert cli("evaluate", "trained").code == 0
    list_patients(lambda n: f"p{n // 4}")
    assert "is grouped otherwise" in cli("evaluate", "trained").err
    taught = cli("train", "own.yaml", "--data=own", "--set=train.teacher=trained", "--out=pupil")
    assert (taught.code, "is grouped otherwise" in taught.err) == (2, True)


@pytest.mark.parametrize("learned", ["scans.npz", "scans.csv"])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_other_arrays_are_scaled_as_those_that_it_learned_from(cli, learned, dtype):
    x = np.arange(40, dtype=dtype)[:, None, None] * np.full((8, 8), 100, dtype)
    np.savez("scans.npz", x=x, y=np.arange(40) // 20)
    np.savez("dim.npz", x=x[:20], y=np.arange(20) % 2)
    for name in ("scans", "dim"):
        assert cli("data", f"{name}.npz", "--manifest", f"{name}.csv").code == 0
    write("own.yaml", json.dumps({"model": TINY, "train": {"epochs": 1, "batch_size": 8}}))
    assert cli("train", "own.yaml", "--data", learned, "--out", "trained").code == 0
    for other in ("dim.npz", "dim.csv"):
        dim = load(task_for(open_bundle(Path("trained"))[0], other)).decoded
        assert dim.read(np.arange(20)).max() == round(255 * 1900 / 3900)


def test_deep_arrays_may_spell_a_class_in_two_ways(cli):
    x = np.arange(30, dtype=np.uint16)[:, None, None] * np.full((8, 8), 100, np.uint16)
    np.savez("scans.npz", x=x, y=["bone", "Bone", "lung"] * 10)
    assert "2 classes" in cli("data", "scans.npz").out


def test_evaluate_matches_new_data_by_class_name(cli):
    colour_folder("new", {"=1+1": (21, 20, 220)}, count=3)
    colour_folder("new", {"<SCRIPT>": (22, 20, 220)}, count=1)  # labelled wrongly
    found = json.loads(cli("evaluate", "model", "--data", "new", "--json", "--out", "out").out)
    assert (found["split"], found["accuracy"]) == ("all", 0.75)
    assert found["confusion"] == [[0, 0, 0], [0, 0, 1], [0, 0, 3]]
    first, second = (x.split(",") for x in Path("out/classes.csv").read_text().splitlines()[1:])
    assert first[:6] == ["'=1+1", "3", "1.0", "", "0.75", str(6 / 7)]
    assert second[:4] == ["<script>", "1", "0.0", "'=1+1"]
    assert Image.open("out/confusion.png").width > 500
    assert "Accuracy 75.0% on all 4 samples" in cli("evaluate", "model", "--data", "new").out
    colour_folder("new", {"owl": (0, 0, 0)}, count=1)
    assert "the model has no class 'owl'" in cli("evaluate", "model", "--data", "new").err


def test_explain_draws_a_picture_for_each_file(cli):
    code, out, _ = cli("explain", "model", *(f"photos/{name}/0.png" for name in COLOURS))
    assert code == 0
    assert all(f"0.png: {name} " in out for name in COLOURS)
    assert sorted(each.name for each in Path("explanations").iterdir()) == [
        f"0{x}-gradcam.png" for x in ("-2", "-3", "")
    ]
    assert "'blocks.0'" in cli("explain", "model", "photos", "--layer", "block.0").err


@pytest.mark.parametrize(
    "words", [("predict", "photos"), ("evaluate",), ("explain", "photos"), ("export", "--out", "a")]
)
def test_a_damaged_or_newer_bundle_gets_one_message(cli, words):
    def complaint():
        code, _, err = cli(words[0], "model", *words[1:])
        assert (code, err.count("\n")) == (2, 1)
        return err

    config, weights = Path("model/config.json"), Path("model/model.safetensors")
    described = json.loads(config.read_text())
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "model.safetensors is missing or damaged" in complaint()
    config.write_text(json.dumps(described | {"input_shape": [1, 8, 8]}))
    assert "config.json is damaged" in complaint()
    config.write_text(json.dumps(described | {"format_version": 4}))
    assert "newer polynas" in complaint()


def test_fine_tuning_keeps_the_body_and_replaces_the_head_for_other_classes(cli):
    colour_folder("other", {"a": (200, 200, 0), "b": (0, 200, 200), "c": (90, 90, 90)})
    still = ("--set", "train.lr=1e-12", "--set", "train.epochs=1")
    before = polynas.load_model("model")
    for data, keeps_head in (("other", False), ("digits", False), ("photos", True)):
        words = ("train", "model", "--fine-tune", "--data", data, "--out", f"on-{data}", *still)
        assert cli(*words).code == 0
        after = polynas.load_model(f"on-{data}")
        torch.testing.assert_close(after.stem_conv.weight, before.stem_conv.weight)
        assert torch.allclose(after.head.bias[:3], before.head.bias) == keeps_head
    assert cli("evaluate", "on-digits").code == 0  # which has one channel, and the model three
    out = cli("train", "model", "--fine-tune", "--data", "other", "--out", "tuned").out
    assert "a new head, at train.lr=0.01" in out
    wider = cli("train", "model", "--fine-tune", "--set", "model.widths=[4,9]", "--out", "wide")
    assert re.search(r"It gives \d\d% of the parameters", wider.out)
    assert "needs a bundle" in cli("train", "pinet18", "--fine-tune", "--out", "x").err
    assert "start_from" in cli("train", "polynas-pretrained", "--fine-tune", "--out", "x").err


def test_a_tuned_model_is_never_scored_on_what_its_start_has_learned(cli):
    colour_folder("growing", COLOURS)
    write("net.yaml", json.dumps({"data": "growing", "model": TINY, "train": {"epochs": 1}}))
    assert cli("train", "net.yaml", "--out", "first").code == 0
    assert "test_accuracy" in cli("train", "first", "--fine-tune", "--out", "same").out
    wider = ("--set=train.start_from=first", "--set=data.val_fraction=0.5", "--out", "wider")
    assert "keeps no val figures" in "".join(cli("train", "net.yaml", *wider)[1:])
    assert {x.split("_")[0] for x in Bundle.read(Path("wider")).metrics} & {"val", "test"} == {
        "test"
    }
    colour_folder("growing", COLOURS, count=23)
    done = cli("train", "first", "--fine-tune", "--out", "grown")
    assert done.code == 0 and "keeps no test figures" in done.out + done.err
    assert not [x for x in Bundle.read(Path("grown")).metrics if x.startswith(("val_", "test_"))]
    assert "may now hold its training samples" in cli("evaluate", "grown").err
    assert cli("predict", "grown", "growing").code == cli("describe", "grown").code == 0


def test_deep_images_get_their_own_scale_when_they_tune_a_model_of_eight_bits():
    for number in range(20):
        Path(f"scans/{number % 2}").mkdir(parents=True, exist_ok=True)
        values = np.linspace(0, 4095 - number, 64).reshape(8, 8).astype(np.uint16)
        Image.fromarray(values).save(f"scans/{number % 2}/{number}.png")
    dataset = load(open_model("model", "scans", fine_tune=True).task)
    assert dataset.decoded.read(np.arange(20)).max() > 240


def test_evaluate_replaces_its_own_tables_but_not_a_data_sets(cli):
    assert [cli("evaluate", "model", "--out", "scores").code for _ in range(2)] == [0, 0]
    write("classes.csv", "0,cat\n")
    assert "not from an evaluation" in cli("evaluate", "model", "--out", ".").err
    assert Path("classes.csv").read_text() == "0,cat\n"


def test_an_exports_config_trains_and_nothing_is_overwritten(cli):
    assert cli("export", "model", "--out", "out/a.pt2").code == 0
    assert "already exists" in cli("export", "model", "--out", "out/a.pt2").err
    assert "already exists" in cli("export", "model", "--format", "onnx", "--out", ".").err
    assert "write a.pt2" in cli("export", "model", "--out", "a.pt").err
    assert cli("train", "out/a.pt2.json", "--out", "again").code == 0
    again, first = (polynas.load_model(each).state_dict() for each in ("again", "model"))
    torch.testing.assert_close(again, first)


@pytest.fixture
def run_folder(cli):
    """Trials 0 to 2 grow in size and accuracy. Trial 3 is beaten, and 0 has been finalized."""
    widths = {"values": [4, 8, 16, 12]}
    model = {"blocks": 1, "widths": [widths], "phi": {"values": ["batch", "instance"]}}
    space = Space.load({"data": "digits", "model": model, "train": {"epochs": 1}})
    folder = RunFolder.at("run")
    folder.path.mkdir()

    def save(home, record):
        config, digits = record.candidate.config, space.task.input_shape
        steps = load_data(name="digits").preprocessing
        bundle = Bundle(config, digits, steps, tuple("0123456789"), record.metrics)
        (place := home.bundle(record.number)).mkdir(parents=True)
        bundle.save(place, config.model.build(digits, 10))

    trials = [(4, "batch", 0.5), (8, "instance", 0.8), (16, "instance", 0.9), (12, "batch", 0.4)]
    with closing(Store(Database.of(folder), folder, space, "digest")) as store:
        for number, (width, phi, accuracy) in enumerate(trials):
            point = {"model.widths.0": str(width), "model.phi": phi}
            store.add(space.completed(space.candidate_at(point)), {})
            history = [{"epoch": 1, "val_accuracy": accuracy, "seconds": 1, "time": 1}]
            store.update(number, {"status": "complete", "history": history, "error": None})
            if number < 3:
                save(folder, store.records[number])
        first = store.records[0].candidate
    with closing(Store(Database.of(folder), folder, space, "digest", is_final=True)) as store:
        for seed, accuracy in enumerate((0.6, 0.99)):
            config = type(first.config)(
                first.config.data, first.config.model, first.config.train.changed(seed=seed)
            )
            store.add(type(first)(config, first.costs, searched={SOURCE: 0}), {})
            report = {"status": "complete", "history": [], "error": None}
            store.update(seed, report | {"test_accuracy": accuracy})
            save(folder.final, store.records[seed])


@pytest.mark.usefixtures("run_folder")
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "Trial 2:"),
        ("--trial 1", "Trial 1:"),
        ("--max-params 2k", "Trial 1:"),
        ("--max-flops 1e5 --min-accuracy 75%", "Trial 1:"),
        ("--he", "from finalize, after 1 epoch with seed 0; 60.0% test"),
        ("--trial 0 --search-weights", "Weights: from the search"),
        ("--max-params 10", "no trial meets that rule. The fewest parameters are"),
        ("--max-params many", "--max-params: expected a number"),
        ("--min-accuracy 90", "write 0.9 or 90%"),
        ("--trial 4", "has trials 0 to 3"),
        ("--trial 1 --he", "not both"),
    ],
)
def test_export_chooses_from_a_search(cli, flags, said):
    code, out, err = cli("export", "run", "--out", "out", *flags.split())
    assert said in out + err
    assert (code, Path("out/config.json").exists()) == ((2, False) if err else (0, True))


@pytest.mark.usefixtures("run_folder")
def test_of_equals_export_takes_the_finalized_and_then_the_fastest_encrypted(monkeypatch):
    monkeypatch.setattr("search.study.selection._require_from", lambda *_: None)
    run = read_run(folder := RunFolder.at("run"))

    def tied(number, he_seconds):
        own, like = run.records[number], run.records[0]
        costs = replace(like.candidate.costs, params=1000 - number, he_seconds=he_seconds)
        return replace(own, history=like.history, candidate=replace(own.candidate, costs=costs))

    run = run._replace(records=[tied(0, 2), tied(1, 1), tied(2, 6)])
    assert choose(folder, run, Rule(he=True), search_weights=False).setting.number == 0
    assert choose(folder, run, Rule(he=True), search_weights=True).setting.number == 1
    assert choose(folder, run, Rule(), search_weights=True).setting.number == 2


@pytest.mark.usefixtures("run_folder")
def test_a_trial_without_weights_gets_the_command_that_trains_them(cli):
    code, _, err = cli("export", "run", "--trial", 3, "--out", "out")
    assert code == 2
    assert cli(*shlex.split(err.splitlines()[-1])[1:]).code == 0
    assert Bundle.read(Path("trial-3")).config.model.widths == (12,)
    shutil.rmtree("run/models/2")
    assert "Trial 2 fits better, but has no weights" in cli("export", "run", "--out", "out").out


@pytest.mark.slow
def test_mlflow_serves_a_registered_model_with_the_same_answers(cli):
    code, out, _ = cli("export", "model", "--out", "served", "--register", "colours")
    assert (code, out.split()[-1]) == (0, "models:/colours/1")
    files, port = [f"photos/{name}/3.png" for name in COLOURS], free_port()
    expected = json.loads(cli("predict", "model", *files, "--json").out)
    preprocessing = Bundle.read(Path("model")).preprocessing
    serve = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/colours/1"]
    environment = {
        "MLFLOW_TRACKING_URI": DEFAULT_URI,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    serve += ["--env-manager", "local", "--port", str(port)]
    with running(serve, env=os.environ | environment) as server:
        wait_for(lambda: answers("127.0.0.1", port) or server.poll() is not None)
        assert server.poll() is None, server.output()
        for count in (1, 3):
            body = json.dumps({"inputs": [preprocessing.read(x).tolist() for x in files[:count]]})
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations",
                body.encode(),
                {"Content-Type": "application/json"},
            )
            logits = json.load(urllib.request.urlopen(request))["predictions"]
            probabilities, labels = torch.tensor(logits).softmax(dim=1).max(dim=1)
            assert [list(COLOURS)[x] for x in labels] == [x["class"] for x in expected[:count]]
            assert probabilities.tolist() == pytest.approx(
                [x["probability"] for x in expected[:count]], abs=1e-5
            )
