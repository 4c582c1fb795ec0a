import json
import os
import typing
from pathlib import Path

import pytest
import torch

import polynas
from polynas.config.train import Augmentation, TrainConfig
from tests.helpers import (
    POLYNAS,
    TINY,
    checkpoint_after_an_epoch,
    finish,
    load_data,
    running,
    training,
    wait_for,
    write,
)
from workers import engines
from workers.average import WeightAverage
from workers.loop import DivergedError
from workers.schedule import learning_rate
from workers.settling import settle_statistics

EVERY_AUGMENTATION = typing.get_args(Augmentation)
FEW = {"train_per_class": 20}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def losses(run):
    return [epoch["train_loss"] for epoch in run.history]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "recipe",
    [
        {"precision": "fp32"},
        {"precision": "fp32", "clip_norm": 0.5, "schedule": "onecycle"},
        {"precision": "fp32", "optimizer": "adamw", "warmup_epochs": 1},
        {"precision": "bf16"},
        {"precision": "fp32", "recipe": "fast", "zero": 2, "augment": EVERY_AUGMENTATION},
    ],
    ids=["paper", "clipped", "adamw", "bf16", "fast"],
)
def test_both_engines_give_the_same_losses(recipe, device):
    pytest.importorskip("deepspeed")
    model = TINY | {"dense": "all", "init": "torch"}
    plain, deep = (
        finish(
            training(model, FEW, device=device, epochs=3, batch_size=32, engine=engine, **recipe)
        )
        for engine in ("torch", "deepspeed")
    )
    assert isinstance(deep._engine, engines.DeepSpeedEngine)
    assert losses(deep) == pytest.approx(losses(plain), rel=1e-5 if device == "cpu" else 2e-2)
    assert losses(plain)[-1] < losses(plain)[0]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["torch", "deepspeed"])
def test_compiling_changes_no_loss(engine):
    model = {"decomposition": "ccp", "blocks": 1, "widths": [4], "he": True}
    eager, compiled = (
        finish(training(model, FEW, epochs=2, precision="fp32", engine=engine, compile=each))
        for each in (False, True)
    )
    assert losses(compiled) == pytest.approx(losses(eager), rel=1e-4)
    assert compiled._stepper.is_compiled
    assert compiled.history[-1]["val_accuracy"] is not None


def test_auto_means_deepspeed_on_a_gpu_and_torch_elsewhere(monkeypatch):
    gpu, cpu = torch.device("cuda"), torch.device("cpu")
    monkeypatch.setattr(engines, "_has_deepspeed", lambda: True)
    assert engines.engine_class("auto", gpu) is engines.DeepSpeedEngine
    assert engines.engine_class("auto", cpu) is engines.TorchEngine
    monkeypatch.setattr(engines, "_has_deepspeed", lambda: False)
    assert engines.engine_class("auto", gpu) is engines.TorchEngine
    with pytest.raises(ValueError, match="DeepSpeed is not installed"):
        engines.engine_class("deepspeed", cpu)


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": "sgd", "augment": ["crop"]},
        {"optimizer": "adamw", "augment": ["crop"]},
        {"recipe": "fast", "ema": 0.9, "small_epochs": 2, "augment": EVERY_AUGMENTATION},
    ],
    ids=["sgd", "adamw", "fast"],
)
@pytest.mark.parametrize("engine", ["torch", pytest.param("deepspeed", marks=pytest.mark.slow)])
def test_a_resumed_training_ends_with_the_same_weights(keys, engine):
    if engine == "deepspeed":
        pytest.importorskip("deepspeed")
    recipe = {"epochs": 3, "engine": engine, **keys}
    whole = finish(training(data=FEW, **recipe))
    checkpoint_after_an_epoch(training(data=FEW, **recipe), "state")
    resumed = training(data=FEW, checkpoint=Path("state"), **recipe)
    assert len(resumed.history) == 1
    assert_same(finish(resumed).network.state_dict(), whole.network.state_dict())
    assert_same(resumed.checkpoint().weights, whole.checkpoint().weights)


@pytest.mark.slow
def test_a_killed_command_ends_with_the_same_average(cli):
    train = {"recipe": "fast", "epochs": 12, "ema": 0.95}
    write("model.yaml", json.dumps({"data": "digits", "model": TINY, "train": train}))
    command = [POLYNAS, "train", "model.yaml", "--out", "killed"]
    with running(command, env=os.environ | {"OMP_NUM_THREADS": "1"}):
        wait_for(Path("killed/checkpoint.safetensors").exists)
    assert "Continuing after" in cli(*command[1:]).out
    assert cli("train", "model.yaml", "--out", "whole").code == 0
    assert_same(*(polynas.load_model(each).state_dict() for each in ("killed", "whole")))


def test_the_average_is_what_is_saved_and_leaves_training_as_it_was():
    plain, averaged = (
        finish(training(data=FEW, epochs=3, batch_size=16, ema=each)) for each in (0, 0.9)
    )
    assert losses(averaged) == losses(plain)
    assert_same(averaged.checkpoint().weights, plain.checkpoint().weights)
    assert_same(averaged.checkpoint().average["head.weight"], averaged.network.head.weight.data)
    assert not torch.equal(averaged.network.head.weight, plain.network.head.weight)


def test_the_average_forgets_its_start_and_then_decays_as_asked():
    layer = torch.nn.Linear(1, 1)
    average = WeightAverage(layer, 0.75)
    for step, value in ((0, 8.0), (1000, 0.0), (1001, 2.0)):
        with average.set_aside():
            layer.weight.data.fill_(value)
            average.update(step)
    assert layer.weight.item() == 8 * 0.75**2 + 2 * 0.25


def test_only_the_first_epochs_have_small_images():
    run, sides = training(data=FEW, epochs=3, batch_size=200, small_epochs=2), []
    run.network.register_forward_pre_hook(
        lambda net, x: sides.append((net.training, x[0].shape[2]))
    )
    finish(run)
    assert [side for is_training, side in sides if is_training] == [5, 5, 8]
    assert {side for is_training, side in sides if not is_training} == {8}


def test_a_damaged_or_foreign_checkpoint_is_neither_used_nor_lost():
    state = Path("state")
    checkpoint_after_an_epoch(training(data=FEW, seed=1), state)
    with pytest.raises(polynas.InputError, match="another config or other data"):
        training(data=FEW, checkpoint=state, seed=2)
    state.write_bytes(damaged := state.read_bytes()[:-100])
    assert training(data=FEW, checkpoint=state, seed=1).history == []
    assert Path("state.set-aside-1").read_bytes() == damaged


def test_a_loss_that_is_not_finite_ends_the_epoch_at_once():
    run = training(lr=1e20, batch_size=8, epochs=1)
    with pytest.raises(DivergedError, match=r"epoch 1, step [23]$"):
        run.run_epoch()


def test_logits_that_overflow_are_wrong_answers():
    run = training(data=FEW)
    run.network.head.bias.data[3] = torch.inf
    assert not run.scorer.answers(run.rows, guarded=True).hits.any()


def test_a_final_training_learns_from_validation_samples_and_never_from_test_samples():
    run = training(is_final=True)
    splits = load_data(name="digits").splits
    assert sorted(run.rows) == sorted([*splits.train, *splits.val])
    assert run.run_epoch()["val_accuracy"] is None


def test_validation_keeps_pace_with_little_training_data_and_always_ends_a_run():
    history = finish(training(data={"train_per_class": 12}, epochs=7)).history
    assert [each["epoch"] for each in history if each["val_accuracy"] is not None] == [3, 6, 7]


@pytest.mark.parametrize(
    ("keys", "rate_by_epoch"),
    [
        ({}, {0: 0.1, 39: 0.1, 40: 1e-2, 60: 1e-3, 80: 1e-4, 100: 1e-5}),
        ({"epochs": 6}, {1: 0.1, 2: 1e-2, 3: 1e-3, 4: 1e-4, 5: 1e-5}),
        ({"schedule": "exponential"}, {0: 0.1, 2: 0.1 * 0.92**2}),
        ({"schedule": "cosine"}, {0: 0.1, 60: 0.05, 120: 0}),
        ({"schedule": "onecycle"}, {0: 0.004, 36: 0.1, 78: 0.05, 120: 0}),
        ({"schedule": "linear"}, {0: 0.1, 30: 0.075, 120: 0}),
        ({"warmup_epochs": 2}, {0: 0.005, 1: 0.055, 2: 0.1}),
    ],
)
def test_schedules(keys, rate_by_epoch):
    rates = {epoch: learning_rate(TrainConfig(**keys), 10 * epoch, 10) for epoch in rate_by_epoch}
    assert rates == pytest.approx(rate_by_epoch)


@pytest.mark.parametrize("phi", ["ibn", "iternorm"])
def test_settled_statistics_rescue_a_training_of_few_steps(phi):
    model = {"blocks": 1, "widths": [16, 32], "init": "torch", "phi": phi}
    stale, settled = (
        finish(training(model, FEW, recipe="fast", epochs=4, settle_batches=each))
        for each in (0, 8)
    )
    assert losses(settled) == losses(stale)
    assert settled.history[-1]["val_accuracy"] > stale.history[-1]["val_accuracy"] + 0.04
    assert settled.network.stem_norm.momentum == 0.1


def test_settling_measures_the_augmented_images_that_the_weights_learned_from():
    def statistics(**train):
        frozen = {"lr": 1e-9, "epochs": 1, "batch_size": 16, "precision": "fp32"}
        return finish(training(**frozen, **train)).network.stem_norm.running_mean

    learned = statistics(augment=["crop", "erase"])
    settled = statistics(augment=["crop", "erase"], settle_batches=64)
    plain = statistics(augment=[], settle_batches=64)
    assert (settled - learned).norm() < (plain - learned).norm() / 2


def test_settling_gives_the_mean_over_batches_without_dropout():
    network = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.BatchNorm1d(3))
    batches = torch.randn(4, 10, 3) * 5 + 7
    settle_statistics(network, batches)
    torch.testing.assert_close(network[1].running_mean, batches.mean(dim=(0, 1)))
    torch.testing.assert_close(network[1].running_var, batches.var(dim=1).mean(dim=0))
