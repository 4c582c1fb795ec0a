"""The shared training, and the trials that inherit from it."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional

from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.sharing.weights import SharedWeights
from tests.helpers import finish
from workers.sharing.plans import ROUNDS, Inherits, Scouts, Shares
from workers.sharing.supernet import Supernet
from workers.starting import shared_weights_of, start_training

KINDS = {
    "polynet": {"blocks": 1, "phi": ["ibn", "batch"], "alpha": 1, "init": "torch", "dropblock": 0},
    "polynext": {"family": "polynext", "cells": 1, "stacks": 1},
    "monet": {"family": "monet", "blocks": 1, "patch": 1, "shrinkage": 2},
}
SIZES = ([8, 8], [8, 16], [16, 8], [16, 16])
CPU = torch.device("cpu")


def opened(kind="polynet", widths=SIZES[-1], **data):
    sections = {"data": {"name": "digits", **data}, "train": {"recipe": "fast", "epochs": 4}}
    return open_model({"model": KINDS[kind] | {"widths": widths}, **sections})


def plan(kind="polynet", passes=1, seconds=None):
    models = [opened(kind, each).config.model.model_dump(mode="json") for each in SIZES]
    return Shares(models, passes, seconds)


def started(model, part, checkpoint=None, starts=()):
    batches = Batches(load(model.task), CPU)
    return start_training(model.config, batches, checkpoint, part=part, starts=starts)


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_gives_the_logits_and_gradients_of_the_network_that_is_cut_for_it(kind):
    models, shape = [opened(kind, x).config.model for x in SIZES], opened(kind).task.input_shape
    supernet = Supernet(models, lambda each: each.build(shape, 2), shape, CPU)
    for weight in supernet.parameters():
        weight.data.normal_(std=0.3)
    alone = models[0].build(shape, 2)
    SharedWeights(supernet.tensors(), ("a", "b")).for_network(models[0], shape, "ab").give_to(alone)
    supernet.chosen, images, labels = [0, 0], torch.randn(6, *shape), torch.arange(6) % 2
    ours, theirs = supernet(images)[:6], alone(images)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
    for logits in (ours, theirs):
        functional.cross_entropy(logits, labels).backward()
    sizes = [
        torch.nn.utils.get_total_norm([x.grad for x in each.parameters()])
        for each in (supernet, alone)
    ]
    torch.testing.assert_close(*sizes, atol=1e-3, rtol=1e-2)


def test_one_training_serves_sizes_that_it_never_saw():
    run = finish(started(opened(), plan(passes=5)))
    assert [each["val_accuracy"] is None for each in run.history] == [True] * (ROUNDS - 1) + [False]
    starts = shared_weights_of(run)
    again = finish(started(opened(), Inherits(0, 0), starts=starts))
    assert again.history[-1]["val_accuracy"] == run.history[-1]["val_accuracy"]
    for epochs in (0, 1):
        heir = finish(started(opened(widths=[12, 12]), Inherits(0, epochs), starts=starts))
        assert heir.history[-1]["epoch"] == epochs
        assert heir.history[-1]["val_accuracy"] > 0.85


@pytest.mark.parametrize("data", [{}, {"folds": 2}])
def test_it_continues_exactly(data):
    first = started(opened(**data), plan())
    for _ in range(3):
        first.run_epoch()
    first.checkpoint().save(Path("state"))
    resumed = finish(started(opened(**data), plan(), Path("state")))
    ours, theirs = map(shared_weights_of, (finish(first), resumed))
    assert len(ours) == data.get("folds", 1)
    assert resumed.bundle().metrics["val_accuracy"] == resumed.history[-1]["val_accuracy"]
    torch.testing.assert_close(
        [x.tensors for x in ours], [x.tensors for x in theirs], atol=0, rtol=0
    )


def test_rounds_are_cut_to_the_time_that_is_left():
    run = started(opened(), plan(passes=1000, seconds=20))
    first = run.run_epoch()
    first["seconds"] = 1  # as if so, which leaves a second for each other round
    assert run.run_epoch()["samples"] == first["samples"]
    run.history[-1]["seconds"] = 10
    assert run.run_epoch()["samples"] == pytest.approx(first["samples"] / 10 * 9 / 18, abs=1)


def test_a_scout_trains_on_its_share_of_the_samples():
    run = started(opened(), Scouts(1.5))
    assert (run.config.train.epochs, len(run.rows)) == (2, 950)
