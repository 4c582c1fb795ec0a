"""The weights in weights/, which go by their baselines' names."""

import json
import sys
from pathlib import Path

import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import polynas
from benchmarks import ship
from polynas.api import open_model
from polynas.bundle import Bundle
from polynas.sharing.start import read_start
from search.space.dimensions import all_points
from search.space.space import Space
from tests.helpers import ROOT, TINY, finish, image_folder, save_bundle, training, write

LEAST_ACCURACY = {
    "polynas-cifar10": 0.947,
    "polynas-cifar100": 0.74,
    "polynas-he": 0.87,
    "polynas-he-large": 0.915,
}


def test_they_are_listed_and_small_and_name_no_machine(cli):
    listed = {x["name"]: x["weights"] for x in json.loads(cli("baselines", "--json").out)}
    assert {name for name, weights in listed.items() if weights} == LEAST_ACCURACY.keys()
    assert all(listed[name]["test_accuracy"] >= x for name, x in LEAST_ACCURACY.items())
    assert sum(each.stat().st_size for each in (ROOT / "weights").rglob("*")) < 30e6
    assert all('"/' not in each.read_text() for each in (ROOT / "weights").rglob("*.json"))


@pytest.mark.parametrize("name", LEAST_ACCURACY)
def test_each_was_trained_by_its_baselines_recipe(name):
    trained, baseline = Bundle.read(Path(name)).config, open_model(name).config
    assert (trained.model, trained.train.changed(teacher=None)) == (baseline.model, baseline.train)
    assert trained.data.val_fraction == baseline.data.val_fraction


def test_a_real_photo_of_a_flower_is_taken_for_one(cli):
    Image.fromarray(load_sample_image("flower.jpg")).save("photo.jpg")
    [row] = json.loads(cli("predict", "polynas-cifar100", "photo.jpg", "--json").out)
    assert row["class"] in ("orchid", "poppy", "rose", "sunflower", "tulip")


def test_the_pretrained_weights_have_all_but_the_head_of_each_network_in_their_space():
    photos = image_folder("photos", count=12, size=(64, 64))
    space = Space.load("spaces/pretrained.yaml", str(photos))
    shape, models = space.task.input_shape, map(space.config_at, all_points(space.template))
    for model in (each.model for each in models):
        given = read_start("polynas-pretrained", model).for_network(model, shape, ("cat", "dog"))
        assert given.share > 0.99


def test_a_bundle_of_your_own_comes_first_and_a_bare_baseline_says_so():
    save_bundle(finish(training(TINY, epochs=1)), "polynas-he")
    assert Bundle.read(Path("polynas-he")).input_shape == (1, 8, 8)
    with pytest.raises(polynas.InputError, match="no weights until you train it"):
        polynas.load_model("resnet18")


def test_fine_tuning_leaves_behind_the_teacher_and_the_batch_size_of_a_gpu():
    photos = image_folder("photos", count=12)
    train = open_model("polynas-cifar10", photos, fine_tune=True).config.train
    assert (train.teacher, train.batch_size) == (None, 128)


def test_shipping_keeps_the_weights_and_drops_the_paths(monkeypatch, tmp_path):
    data = {"name": None, "path": str(image_folder("photos", count=12).resolve())}
    save_bundle(finish(training(TINY, data, epochs=1)), "trained")
    monkeypatch.setattr(ship, "SHIPPED", tmp_path)
    monkeypatch.setattr(sys, "argv", ["ship", "trained", "polynas-new"])
    ship.main()
    before, after = (Bundle.read(Path(x)) for x in ("trained", "weights/polynas-new"))
    assert (after.weights_sha256, after.config.data.path) == (before.weights_sha256, None)


@pytest.mark.slow
def test_a_name_works_wherever_a_bundle_does(cli):
    name = "polynas-cifar10"
    image_folder("photos", count=12, size=(32, 32))
    assert cli("export", name, "--out", "copy").code == 0
    assert cli("predict", name, "photos").out == cli("predict", "copy", "photos").out
    small = write("small.yaml", f"base: {name}\nmodel: {{width_scale: 0.25}}")
    brief = ("--data", "photos", "--set", "train.epochs=1")
    for number, (words, said) in enumerate(
        [
            ((name, "--fine-tune"), "Fine-tuning"),
            ((small, f"--set=train.start_from={name}"), "Fine-tuning"),
            ((small, f"--set=train.teacher={name}"), "Teacher:"),
        ]
    ):
        done = cli("train", *words, *brief, "--out", f"again-{number}")
        assert (done.code, f"{said} {name}" in done.out) == (0, True), done.err
