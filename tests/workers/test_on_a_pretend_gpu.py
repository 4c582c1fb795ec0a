"""Every way to train, on the pretend GPU. Whatever is added to training gets a case here."""

import json
from contextlib import closing, nullcontext
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import numpy as np
import pytest
import torch

from polynas.api import open_model
from polynas.config.families import FAMILIES
from polynas.config.train import Augmentation
from polynas.data import batches
from polynas.data.dataset import load
from polynas.models.layers import DropBlock
from tests.helpers import TINY, write
from tests.pretend_gpu import DEVICE, deepspeed_on_it, pretend_gpu
from workers.average import WeightAverage
from workers.optimizers import _OPTIMIZERS
from workers.sharing.plans import ROUNDS, Inherits, Shares
from workers.speed.stepper import Stepper
from workers.starting import shared_weights_of, start_training

EPOCHS, STEPS = 3, 3
# No step waits. An epoch sends its rows (twice, for a capture), checks the loss, reads it,
# and checks the weights.
WAITS_AN_EPOCH = 5

DATA = {"name": "digits", "train_per_class": 5, "val_fraction": 0.02, "image_size": 16}
TRAIN = {"epochs": EPOCHS, "batch_size": 16, "lr": 0.003, "engine": "torch"}
DENSE = {"blocks": 1, "widths": [8, 8], "dense": "all", "phi": ["ibn", "iternorm"], "alpha": 1}
FAST = {"recipe": "fast", "small_epochs": 1, "ema": 0.9, "settle_batches": 1}
CASES = {
    "paper": {"model": DENSE | {"dropblock": 0.2}},
    "fast": {"model": TINY | {"decomposition": ["ccp", "pdc"], "conv": "separable"}, "train": FAST},
    "augmented": {
        "model": TINY | {"he": True},
        "data": {"standardize": "image"},
        "train": {"optimizer": "adamw", "augment": get_args(Augmentation), "balance": True},
    },
    **{
        f"deepspeed {name}": {
            "model": TINY,
            "train": {"engine": "deepspeed", "optimizer": name, "clip_norm": 1},
        }
        for name in _OPTIMIZERS
    },
    "polynext": {
        "model": {"family": "polynext", "widths": [8, 16], "cells": 1, "stacks": 1}
        | {"mixer": ["conv", "attention"], "norm": "position"},
        "train": {"optimizer": "muon"},
    },
    "folds": {"model": TINY, "data": {"folds": 2}, "train": FAST},
    "monet": {"model": {"family": "monet", "widths": [8, 16], "blocks": 1, "patch": 1}},
    "head": {"model": {"family": "head", "rank": 4, "decomposition": "ncp"}},
    "resnet": {"model": TINY | {"family": "resnet"}},
    **{
        name: {"model": {"family": name, "width_scale": 0.03}, "data": {"image_size": 32}}
        for name in ("alexnet", "squeezenet", "inception")
    },
    "sckn": {"model": {"family": "sckn", "widths": [8, 8]}},
}
OWN_NETWORK = """
    from torch import nn

    def build(input_shape, num_classes):
        return nn.Sequential(nn.Conv2d(1, num_classes, 16), nn.Flatten())
"""


def start(case, checkpoint=None, rungs=(1,)):
    sections = {"data": DATA | case.get("data", {}), "train": TRAIN | case.get("train", {})}
    opened = open_model(case | sections)
    on_gpu = batches.Batches(load(opened.task), DEVICE)
    return closing(start_training(opened.config, on_gpu, checkpoint, rungs=rungs))


def outcome(run):
    while not run.is_finished:
        run.run_epoch()
    return [x[key] or 0 for x in run.history for key in ("train_loss", "val_accuracy")]


def check(case, caplog, *, is_graphed=True, waits_a_step=0, **gpu_options):
    """Trained with a graph, without one, and from a checkpoint, it must come out the same."""
    uses_deepspeed = case.get("train", {}).get("engine") == "deepspeed"
    with deepspeed_on_it() if uses_deepspeed else nullcontext(), pretend_gpu(**gpu_options) as gpu:
        with start(case) as run:
            run.run_epoch()
            run.run_epoch()
            run.checkpoint().save(Path("checkpoint"))
            graphed = outcome(run)
            run.bundle().save(Path("bundle"), run.scorer.network)
        assert "could not be" not in caplog.text
        trainings = case.get("data", {}).get("folds", 1)
        assert gpu.replays == 2 * EPOCHS * STEPS * trainings * is_graphed

        with patch.object(Stepper, "capture"), start(case) as run:
            run.run_epoch()
            gpu.waits.clear()
            run.run_epoch()
            allowed = trainings * (WAITS_AN_EPOCH + waits_a_step * STEPS)
            assert gpu.waits.total() <= allowed, f"waits: {gpu.waits}"
            assert graphed == pytest.approx(outcome(run), rel=1e-5), "the graph differs"

        with start(case, Path("checkpoint")) as run:
            assert len(run.history) == 2
            assert graphed == pytest.approx(outcome(run), rel=1e-5), "resuming differs"


def test_the_cases_have_every_family():
    assert {each["model"].get("family", "polynet") for each in CASES.values()} == set(FAMILIES)


@pytest.mark.parametrize("name", [each for each in CASES if each != "sckn"])
def test_it_trains_alike_in_every_way_and_no_step_waits(name, caplog):
    check(CASES[name], caplog)


def test_sckn_waits_only_for_its_eigendecompositions(caplog):
    check(CASES["sckn"], caplog, is_graphed=False, waits_a_step=2)


def test_no_step_waits_for_data_that_does_not_fit(caplog):
    check({"model": TINY}, caplog, free_bytes=0)


def test_a_builder_of_ones_own_trains_without_a_graph(caplog):
    write("own_network.py", OWN_NETWORK)
    case = {"model": {"family": "own_network:build"}, "train": {"optimizer": "adamw"}}
    check(case, caplog, is_graphed=False)


def test_a_pupil_trains_on_it(cli, caplog):
    write("net.yaml", json.dumps({"data": DATA, "model": TINY, "train": TRAIN}))
    assert cli("train", "net.yaml", "--out", "teacher").code == 0
    check({"model": TINY, "train": {"teacher": "teacher", "augment": ["mixup"]}}, caplog)


def test_vectors_train_on_it(caplog):
    np.savez("vectors.npz", x=np.random.default_rng(0).normal(size=(200, 6)), y=np.arange(200) % 10)
    data = {"name": None, "path": "vectors.npz", "image_size": None}
    check({"model": {"family": "head", "rank": 4}, "data": data}, caplog)


def test_the_commands_train_and_evaluate_on_it(cli):
    write("net.yaml", json.dumps({"data": DATA, "model": TINY, "train": TRAIN | FAST}))
    with pretend_gpu() as gpu:
        trained = cli("train", "net.yaml", "--out", "net")
        assert (trained.code, gpu.replays) == (0, 2 * EPOCHS * STEPS), trained.err
        gpu.waits.clear()
        there = cli("evaluate", "net", "--json")
        assert gpu.waits
    here = cli("evaluate", "net", "--json")
    assert json.loads(there.out)["accuracy"] == json.loads(here.out)["accuracy"]


@pytest.mark.parametrize(
    ("rungs", "small_epochs", "epochs_counted"),
    [((), 0, [10]), ((4, 7), 0, [2, 3, 5]), ((), 5, [3, 5])],
)
def test_compiling_must_pay_before_a_pause_or_a_change_of_size(rungs, small_epochs, epochs_counted):
    train = {"epochs": 12, "small_epochs": small_epochs, "batch_size": 64}
    with (
        pretend_gpu(),
        patch("workers.loop.compiling_pays", return_value=False) as pays,
        start({"model": TINY, "train": train}, rungs=rungs) as run,
    ):
        while not run.is_finished:
            epoch = run.run_epoch()
            epoch["seconds"] = 1 + epoch.get("setup_seconds", 0)
    assert [call.args[1] for call in pays.call_args_list] == pytest.approx(epochs_counted)


def test_an_epoch_says_how_much_of_it_went_to_a_capture():
    with pretend_gpu(), start({"model": TINY, "train": FAST}) as run:
        outcome(run)
    shares = [x.get("setup_seconds", 0) / x["seconds"] for x in run.history]
    assert [0 < each < 1 for each in shares] == [True, True, False]


def before(owner, name, act):
    """Plants a fault: `act` sees the arguments of each call."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *args: (act(*args), real(*args))[1])


def forget_the_device(_, x):
    return x * torch.ones(x.shape[1], 1, 1)


def move_the_weights(average):
    for weight in average._network.parameters():
        weight.data = weight.data.clone()


FAULTS = {
    "a tensor made on the host": (
        lambda: before(DropBlock, "forward", forget_the_device),
        "on the same device",
    ),
    "NumPy on the GPU's memory": (
        lambda: before(batches, "augmented", lambda pixels, *_: pixels.numpy()),
        "to numpy",
    ),
    "a number read at each step": (
        lambda: before(batches, "mixed", lambda images, *_: float(images.max())),
        "waits",
    ),
    "a wait inside the graph": (
        lambda: before(DropBlock, "forward", lambda layer, x: layer.training and x[x > 0]),
        "could not be",
    ),
    "a draw that the graph freezes": (
        lambda: patch.object(DropBlock, "forward", lambda _, x: x * (1 + torch.rand(()).item())),
        "the graph differs",
    ),
    "weights moved from under the graph": (
        lambda: before(WeightAverage, "swap", move_the_weights),
        "the graph differs",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, caplog):
    plant, complaint = FAULTS[name]
    with plant(), pytest.raises((AssertionError, RuntimeError, TypeError), match=complaint):
        check({"model": TINY}, caplog)


@pytest.mark.parametrize("name", ["paper", "fast", "polynext", "monet", "deepspeed muon"])
def test_weights_are_shared_and_inherited_on_it_and_no_step_waits(name):
    case = CASES[name]
    sections = {"data": DATA, "train": TRAIN | case.get("train", {})}
    sizes = [open_model(sections | {"model": case["model"] | {"width_scale": x}}) for x in (1, 2)]
    models = [each.config.model.model_dump(mode="json") for each in sizes]
    plan, (small, large) = Shares(models, passes=ROUNDS, seconds=None), sizes
    with deepspeed_on_it() if "deepspeed" in name else nullcontext(), pretend_gpu() as gpu:
        on_gpu = batches.Batches(load(large.task), DEVICE)
        with closing(start_training(large.config, on_gpu, part=plan)) as run:
            run.run_epoch()
            run.checkpoint().save(Path("checkpoint"))
            gpu.waits.clear()
            second = run.run_epoch()["train_loss"]
            assert gpu.waits.total() <= WAITS_AN_EPOCH, gpu.waits
        with closing(start_training(large.config, on_gpu, Path("checkpoint"), part=plan)) as run:
            assert run.run_epoch()["train_loss"] == pytest.approx(second, rel=1e-5)
            starts = shared_weights_of(run)
        for part in (Inherits(0, 0), Inherits(0, 1)):
            with closing(start_training(small.config, on_gpu, starts=starts, part=part)) as heir:
                assert heir.run_epoch()["val_accuracy"] is not None
