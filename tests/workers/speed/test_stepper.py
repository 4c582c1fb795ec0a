import warnings
from functools import partial

import pytest
import torch
from torch import nn
from torch._dynamo.eval_frame import _debug_get_cache_entry_list

from polynas.models.norms import IterNorm
from tests.helpers import TINY, finish, training
from workers.speed.stepper import Stepper, _Pass, compiling_pays

MODEL = TINY | {"dense": "all", "init": "torch", "dropblock": 0}
ENGINES = pytest.mark.parametrize("engine", ["torch", "deepspeed"])


@pytest.mark.parametrize(("convolutions", "seconds"), [(0, 240), (1, 256), (40, 880)])
def test_compiling_starts_where_a_quarter_of_the_time_is_twice_its_price(convolutions, seconds):
    network = nn.Sequential(nn.Linear(1, 1), *(nn.Conv2d(1, 1, 1) for _ in range(convolutions)))
    assert [compiling_pays(network, seconds + x) for x in (-1, 1)] == [False, True]


def test_a_failure_to_compile_leaves_the_network_as_it_was(caplog):
    class Unwilling(nn.BatchNorm2d):
        @torch.compiler.disable
        def forward(self, x):
            y = super().forward(x)
            if not vars(self).setdefault("has_failed", False):
                self.has_failed = True
                raise RuntimeError("no compiler")
            return y

    stepper, images = Stepper(Unwilling(2), bf16=False), torch.randn(4, 2, 3, 3) + 5
    stepper.compile_for(images)
    assert "could not be compiled: no compiler" in caplog.text
    assert not stepper.is_compiled and not stepper.network.running_mean.any()
    assert stepper(images).shape == images.shape


def test_the_backward_pass_of_a_capture_is_outside_autocast(monkeypatch):
    """Inside it, the gradient of IterNorm's float32 products would be taken in bfloat16."""
    seen = []

    class Watched(nn.Linear):
        def forward(self, x):
            seen.append(torch.is_autocast_enabled("cpu"))
            return super().forward(x)

    def capture(module, arguments, **options):
        seen.append(any(map(torch.is_autocast_enabled, ("cpu", "cuda"))))
        module(*arguments)

    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    Stepper(Watched(2, 2), bf16=True).capture(torch.ones(1, 2))
    assert seen == [False, True]


@pytest.mark.slow
def test_a_compiled_backward_pass_keeps_float32_where_the_forward_does(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    network, images = IterNorm(8), torch.randn(16, 8, 4, 4, requires_grad=True)
    stepper, weights = Stepper(network, bf16=True), torch.randn_like(images)
    expected = torch.autograd.grad(stepper(images), images, weights)
    stepper.compile_for(images)
    assert stepper.is_compiled
    torch.testing.assert_close(torch.autograd.grad(stepper(images), images, weights), expected)


@pytest.mark.gpu
@ENGINES
def test_a_long_training_goes_from_a_graph_to_compiling(engine, monkeypatch, caplog):
    pytest.importorskip(engine)
    monkeypatch.setattr("workers.loop.compiling_pays", lambda *_: True)
    run = finish(training(MODEL, device="cuda", epochs=5, recipe="fast", engine=engine))
    assert run._stepper.is_compiled and "could not be" not in caplog.text
    assert run.history[-1]["val_accuracy"] > 0.8


@pytest.mark.gpu
@ENGINES
def test_a_cuda_graph_changes_no_loss(engine, monkeypatch, caplog):
    pytest.importorskip(engine)
    recipe = {"device": "cuda", "epochs": 3, "precision": "fp32", "engine": engine}
    graphed = finish(training(MODEL, **recipe))
    assert "could not be" not in caplog.text
    monkeypatch.setattr(Stepper, "capture", lambda *_, **__: None)
    for found, expected in zip(
        graphed.history, finish(training(MODEL, **recipe)).history, strict=True
    ):
        assert found["train_loss"] == pytest.approx(expected["train_loss"], rel=2e-2)
        assert found["val_accuracy"] == pytest.approx(expected["val_accuracy"], abs=0.05)


@pytest.mark.gpu
@ENGINES
def test_the_host_does_not_wait_for_the_gpu_at_each_step(engine):
    pytest.importorskip(engine)
    run = training(TINY, device="cuda", batch_size=8, lr=0.01, clip_norm=5, engine=engine)
    run.run_epoch()
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as waits:
            run.run_epoch()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) < len(run.rows) / 8 / 4


@pytest.mark.gpu
def test_a_compiled_network_learns_on_a_gpu(caplog):
    run = finish(training(MODEL, device="cuda", epochs=6, schedule="onecycle", compile=True))
    assert run._stepper.is_compiled, caplog.text
    assert run.history[-1]["val_accuracy"] > 0.8


@pytest.mark.slow
def test_a_closed_training_leaves_no_compiled_code_behind(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    run = training(TINY, {"train_per_class": 2}, epochs=1, compile=True)
    run.run_epoch()
    assert _debug_get_cache_entry_list(_Pass.forward)
    run.close()
    assert not _debug_get_cache_entry_list(_Pass.forward)
