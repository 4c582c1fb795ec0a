"""Weights in weights/ go by their baseline's name."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import polynas
from benchmarks import ship
from polynas.bundle import Bundle
from tests.helpers import TINY, finish, image_folder, save_bundle, training

NAME = "polynas-tiny"


@pytest.fixture(autouse=True)
def shipped(monkeypatch, tmp_path):
    model = TINY | {"he": True, "decomposition": "ccp"}
    photos = str(image_folder("own", count=12).resolve())
    save_bundle(
        finish(training(model, {"name": None, "path": photos}, recipe="fast", epochs=4)), "trained"
    )
    for module in ("polynas.shipped", "benchmarks.ship"):
        monkeypatch.setattr(f"{module}.SHIPPED", tmp_path / "package")
    monkeypatch.setattr(sys, "argv", ["ship", "trained", NAME])
    ship.main()
    shutil.move("own", "photos")


def test_they_name_no_machine_and_are_listed(cli):
    assert '"/' not in Path("package/weights", NAME, "config.json").read_text()
    assert [x["name"] for x in json.loads(cli("baselines", "--json").out) if x["weights"]] == [NAME]


def test_a_bundle_of_your_own_comes_first_and_a_bare_baseline_says_so():
    save_bundle(finish(training(TINY, epochs=1)), NAME)
    assert Bundle.read(Path(NAME)).input_shape == (1, 8, 8)
    with pytest.raises(polynas.InputError, match="no weights until you train it"):
        polynas.load_model("resnet18")


@pytest.mark.slow
def test_the_name_works_wherever_a_bundle_does(cli):
    assert cli("predict", NAME, "photos").out == cli("predict", "trained", "photos").out
    assert cli("export", NAME, "--out", "copy").code == 0
    assert cli("he", "compile", NAME, "--out", "model").code == 0
    brief = ("--data", "photos", "--set", "train.epochs=1")
    for number, (words, said) in enumerate(
        [
            ((NAME, "--fine-tune"), "Fine-tuning"),
            (("trained", f"--set=train.start_from={NAME}"), "Fine-tuning"),
            (("trained", f"--set=train.teacher={NAME}"), "Teacher:"),
        ]
    ):
        done = cli("train", *words, *brief, "--out", f"again-{number}")
        assert (done.code, f"{said} {NAME}" in done.out) == (0, True), done.err
