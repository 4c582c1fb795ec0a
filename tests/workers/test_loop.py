from pathlib import Path

import pytest
import torch

from polynas.config.train import TrainConfig
from tests.helpers import TINY, checkpoint_after_an_epoch, finish, load_data, training
from workers import engines
from workers.loop import DivergedError
from workers.schedule import learning_rate

FEW = {"train_per_class": 20}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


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
    ],
    ids=["paper", "clipped", "adamw", "bf16"],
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


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("engine", ["torch", pytest.param("deepspeed", marks=pytest.mark.slow)])
def test_a_resumed_training_ends_with_the_same_weights(optimizer, engine):
    if engine == "deepspeed":
        pytest.importorskip("deepspeed")
    recipe = {"epochs": 3, "optimizer": optimizer, "engine": engine, "augment": ["crop"]}
    whole = finish(training(data=FEW, **recipe))
    checkpoint_after_an_epoch(training(data=FEW, **recipe), "state")
    resumed = training(data=FEW, checkpoint=Path("state"), **recipe)
    assert len(resumed.history) == 1
    torch.testing.assert_close(
        finish(resumed).network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )


def test_a_damaged_or_foreign_checkpoint_is_not_used():
    state = Path("state")
    checkpoint_after_an_epoch(training(data=FEW, seed=1), state)
    assert training(data=FEW, checkpoint=state, seed=2).history == []
    state.write_bytes(state.read_bytes()[:-100])
    assert training(data=FEW, checkpoint=state, seed=1).history == []


def test_a_loss_that_is_not_finite_ends_the_epoch_at_once():
    run = training(lr=1e20, batch_size=8, epochs=1)
    with pytest.raises(DivergedError, match=r"epoch 1, step [23]$"):
        run.run_epoch()


def test_logits_that_overflow_are_wrong_answers():
    run = training(data=FEW)
    run.network.head.bias.data[3] = torch.inf
    assert run.accuracy(run.rows) == 0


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
        ({"warmup_epochs": 2}, {0: 0.005, 1: 0.055, 2: 0.1}),
    ],
)
def test_schedules(keys, rate_by_epoch):
    rates = {epoch: learning_rate(TrainConfig(**keys), 10 * epoch, 10) for epoch in rate_by_epoch}
    assert rates == pytest.approx(rate_by_epoch)
