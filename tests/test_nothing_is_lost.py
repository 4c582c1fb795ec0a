"""Nothing is deleted on suspicion, and no better weights are passed over."""

import csv
import json
from pathlib import Path

import pytest

import search
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.store import Store
from search.study.stored import read_run
from tests.helpers import TINY, checkpoint_after_an_epoch, training, write
from workers import checkpoint

pytestmark = pytest.mark.slow

NO_MEMORY = "unable to mmap 4096 bytes from file: Cannot allocate memory (12)"


def lack_memory(patch, times):
    def safe_open(file, *arguments, real=checkpoint.safe_open):
        if Path(file).exists() and next(left, None):
            raise RuntimeError(NO_MEMORY)
        return real(file, *arguments)

    left = iter([True] * times)
    patch.setattr(checkpoint, "safe_open", safe_open)


def space(**train):
    return {"data": "digits", "model": TINY, "train": {"recipe": "fast", "batch_size": 64, **train}}


def exported(cli, *words):
    done = cli("export", "run", "--out", "winner", *words)
    assert done.code == 0, done.err
    return json.loads(Path("winner/config.json").read_text())["config"], done.out


def test_low_memory_costs_a_training_nothing(cli, monkeypatch):
    checkpoint_after_an_epoch(training(epochs=2), "out/checkpoint.safetensors")
    write("a.json", json.dumps({"data": "digits", "model": TINY, "train": {"epochs": 2}}))
    with monkeypatch.context() as patch:
        lack_memory(patch, times=9)
        done = cli("train", "a.json", "--out", "out")
    assert done.code == 1 and "Cannot allocate memory" in done.err
    assert "Continuing after epoch 1" in cli("train", "a.json", "--out", "out").out


def test_low_memory_costs_a_search_nothing(cli, monkeypatch, in_process):
    write("a.json", json.dumps(tree := {"data": "digits", "model": TINY, "train": {"epochs": 2}}))
    run = training(**tree["train"])
    checkpoint_after_an_epoch(run, "state")
    add = Store.add

    def add_with_a_checkpoint(*arguments):
        Path("run/checkpoints/0").mkdir(parents=True)
        Path("state").rename("run/checkpoints/0/state.safetensors")
        return add(*arguments)

    monkeypatch.setattr(Store, "add", add_with_a_checkpoint)
    lack_memory(monkeypatch, times=1)
    assert (
        "Waiting, since a worker cannot load" in cli("run", "--space", "a.json", "--out", "run").out
    )
    [record] = read_run(RunFolder.at("run")).records
    assert (record.status, record.history[0]) == ("complete", run.history[0])


def test_extending_a_search_keeps_the_winner_that_it_printed(in_process):
    tree = space(epochs={"values": [1, 3, 6]}) | {"search": {"sampler": "grid"}}
    [first] = search.run_search(tree, out="run", trials=1).trials.trial
    notes = write(f"run/models/{first}/notes.txt", "mine")
    assert first not in search.run_search(tree, out="run", trials=3).front.trial.tolist()
    assert sorted(each.name for each in notes.parent.iterdir()) == [
        "config.json",
        "model.safetensors",
        "notes.txt",
    ]
    assert len(list(Path("run/models").iterdir())) == 2


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (("--epochs", 1), "trained it less than the search did"),
        (("--epochs", 8, "--set", "data.train_per_class=5"), "trained it less"),
        (("--epochs", 4, "--set", "train.lr=1e-7"), "validation samples that it was trained on"),
    ],
)
def test_a_worse_finalize_displaces_nothing(cli, in_process, words, why):
    search.run_search(space(epochs=4), out="run")
    assert cli("finalize", "run", "--seeds", 1, *words).code == 0
    config, said = exported(cli)
    assert config == Space.load(space(epochs=4)).candidate_at({}).config.to_tree()
    assert why in said


def test_trials_that_differ_only_in_epochs_are_each_finalized(cli, in_process):
    search.run_search(space(epochs={"values": [1, 2]}), out="run")
    words = ("--trial", 0, "--trial", 1, "--seeds", 1, "--epochs", 3)
    assert cli("finalize", "run", *words).code == 0
    rows = list(csv.DictReader(Path("run/final.csv").read_text().splitlines()))
    assert len({row["bundles"] for row in rows}) == 2
    for trial in (0, 1):
        assert "from finalize" in cli("export", "run", "--trial", trial, "--out", f"t{trial}").out
