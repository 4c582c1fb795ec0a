import json

import pytest

from polynas.api import open_model
from polynas.config.recipes import RECIPE_KEYS
from search.scheduling.retraining import retraining
from search.space.space import Space
from search.study.records import Record
from tests.helpers import ROOT, TINY, write

WIDE = {"blocks": 1, "widths": [32, 128]}


def fast(data="cifar10", model=WIDE, **train):
    tree = {"data": data, "model": model, "train": {"recipe": "fast", **train}}
    return open_model(tree).config.train


def test_the_fast_recipe_keeps_the_meaning_that_it_was_released_with():
    train = fast(epochs=20).model_dump(mode="json")
    assert {key: train[key] for key in RECIPE_KEYS} == {
        "optimizer": "muon",
        "lr": 0.07,
        "momentum": 0.85,
        "weight_decay": 0.02,
        "schedule": "linear",
        "warmup_epochs": 1,
        "clip_norm": 5,
        "label_smoothing": 0.1,
        "augment": ["flip", "shift"],
        "alternate_flips": True,
        "small_epochs": 5,
        "ema": 0.995,
        "settle_batches": 8,
    }


@pytest.mark.parametrize(
    ("data", "model", "epochs", "augment"),
    [
        ("cifar10", WIDE, 5, "flip"),
        ("cifar10", WIDE, 39, "flip shift"),
        ("cifar10", WIDE, 40, "cutmix flip mixup shift"),
        ("cifar10", TINY, 120, "flip shift"),
        ("mnist", WIDE, 5, ""),
        ("mnist", WIDE, 120, "shift"),
        ("digits", WIDE, 120, ""),
        ("speech-commands", WIDE, 120, ""),
    ],
)
def test_augmentation_suits_the_length_the_network_and_the_data(data, model, epochs, augment):
    assert fast(data, model, epochs=epochs).augment == tuple(augment.split())


def test_a_users_own_keys_win_and_another_optimiser_brings_its_own_rate():
    own = fast(epochs=20, lr=0.02, ema="none", augment="none")
    assert (own.optimizer, own.lr, own.ema, own.augment) == ("muon", 0.02, 0, ())
    assert (fast(optimizer="adamw").lr, fast(optimizer="adamw").schedule) == (0.015, "linear")


def test_naming_the_recipe_replaces_that_of_the_base_but_not_its_length():
    train = open_model("polynas-tiny", None, ["train.recipe=fast"]).config.train
    assert (train.optimizer, train.schedule, train.epochs) == ("muon", "linear", 15)


def test_a_stored_config_means_what_it_meant():
    config = open_model({"model": WIDE, "train": {"recipe": "fast", "epochs": 50}}).config
    assert open_model(config.to_tree()).config == config


def test_finalize_fits_the_recipe_to_its_epochs_and_keeps_what_the_space_chose():
    train = {"recipe": "fast", "epochs": 4, "lr": {"values": [0.02, 0.1]}, "ema": 0}
    space = Space.load({"model": WIDE, "train": train})
    record = Record(0, space.candidate_at(space.lowest_point()), 0, {}, "complete", ())
    assert retraining(record, space, 0, 60, []).config.train == fast(epochs=60, lr=0.02, ema=0)


def test_a_bundle_trained_for_longer_gets_the_recipe_for_that_length(cli):
    tree = {"data": "digits", "model": TINY, "train": {"recipe": "fast", "epochs": 1, "lr": 0.02}}
    assert cli("train", write("model.json", json.dumps(tree)), "--out", "bundle").code == 0
    longer = open_model("bundle", None, ["train.epochs=20"]).config.train
    assert longer == fast("digits", TINY, epochs=20, lr=0.02)


def test_describe_prints_what_the_recipe_came_to(cli):
    said = " ".join(cli("describe", "polynas-tiny", "--set", "train.recipe=fast").out.split())
    for words in ("fast recipe", "optimizer muon", "augment [flip, shift]", "ema 0.995"):
        assert words in said


def test_only_the_spaces_that_follow_a_paper_use_its_recipe():
    files = (ROOT / "spaces").glob("*.yaml")
    own = {each.stem for each in files if "recipe: fast" in each.read_text()}
    cifar = {"cifar10-cpu", "flagship", "tenth", "tenth-fine"}
    assert own == cifar | {"families", "he", "head", "photos", "pretrained", "quickstart", "whole"}
