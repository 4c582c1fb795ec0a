"""The CPU kernels against torch's own layers."""

import contextlib
import copy
import functools
import shutil

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

import polynas
from polynas import native
from polynas.models.layers import DropBlock, Separable
from polynas.models.monet import Shift
from polynas.models.norms import IBN, ChannelNorm, PositionNorm
from tests.helpers import finish, training, write
from workers.speed import kernels
from workers.speed.fusion import fused

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

LAYERS = {
    "batch": nn.BatchNorm2d,
    "instance": lambda channels: nn.InstanceNorm2d(channels, affine=True),
    "ibn": lambda channels: IBN(channels - 1, 1),
    "max": lambda channels: nn.MaxPool2d(3, 1, 1),
    "average": lambda channels: nn.AvgPool2d(3, 1, 1),
}


def holding(layer):
    network = nn.Sequential(layer)
    network.unused = nn.Parameter(torch.zeros(1))
    for weight in layer.parameters():
        nn.init.normal_(weight)
    return network


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


def outcome(network, x):
    """All that one training step and one evaluation give, by name."""
    x = x.clone().requires_grad_()
    torch.manual_seed(0)
    y = network.train()(x)
    y.backward(torch.randn(y.shape, dtype=torch.float32).bfloat16().to(y.dtype))
    with torch.no_grad():
        evaluated = network.eval()(x)
    gradients = {name: w.grad for name, w in network.named_parameters() if w.grad is not None}
    found = (
        {"y": y, "dx": x.grad, "evaluated": evaluated} | gradients | dict(network.named_buffers())
    )
    return {name: each.detach().double() for name, each in found.items()}, y.grad_fn.name()


def assert_alike(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, each in expected.items():
        error = (found[name] - each).abs().max() / each.abs().max().clamp(min=1)
        assert error <= tolerance, name


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=25)
@given(
    shape=st.tuples(
        st.integers(1, 5), st.sampled_from([2, 16, 37, 300]), st.integers(1, 9), st.integers(4, 9)
    ),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
    offset=st.sampled_from([0, 30]),
)
def test_a_layer_matches_torch_in_double_precision(kind, shape, dtype, offset):
    torch.manual_seed(0)
    network = holding(LAYERS[kind](shape[1]))
    x = (torch.randn(shape) + offset).to(dtype)  # in bfloat16 the pool meets many ties
    expected, _ = outcome(copy.deepcopy(network).double(), x.double())
    with fused(network):
        found, operation = outcome(network, channels_last(x))
    assert operation in ("NormaliseBackward", "MaxPoolBackward", "AveragePoolBackward")
    assert_alike(found, expected, 1e-4 if dtype == torch.float32 else 1e-2)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_nan_is_never_hidden(kind, dtype):
    network, x = holding(LAYERS[kind](4)), torch.randn(2, 4, 5, 5).to(dtype)
    x[0, 3, 2, 2] = torch.nan
    expected = network(x.float()).isnan()
    with fused(network):
        assert torch.equal(network(channels_last(x)).isnan(), expected)


@pytest.fixture(scope="module", params=["native", "haswell", "x86-64"])
def built_for(request):
    """The kernels differ with the width of the vectors, so older CPUs' are built too."""
    if request.param != "native" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("needs a CPU that can stand in for older ones")
    flags = [each.replace("native", request.param) for each in native.FLAGS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "FLAGS", flags)
        patch.setattr(kernels, "library", functools.cache(kernels.library.__wrapped__))
        yield


def convolution(kind, inputs, outputs, stride, bias):
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    return {
        "depthwise": nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=bias),
        "matrix": nn.Conv2d(inputs, outputs, 1, stride, bias=bias),
        "separable": Separable(depthwise, nn.Conv2d(inputs, outputs, 1, bias=bias)),
    }[kind]


CHANNELS = st.sampled_from([1, 3, 16, 37, 48, 64, 100, 128])


@pytest.mark.parametrize("kind", ["depthwise", "matrix", "separable"])
@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 19), CHANNELS, st.integers(1, 11), st.integers(1, 11)),
    outputs=CHANNELS,
    stride=st.integers(1, 3),
    bias=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_a_convolution_matches_torch(built_for, kind, shape, outputs, stride, bias, dtype):
    torch.manual_seed(0)
    network = nn.Sequential(convolution(kind, shape[1], outputs, stride, bias))
    x = torch.randn(shape).to(dtype)
    expected, _ = outcome(copy.deepcopy(network).double(), x.double())
    with fused(network), torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        found, operation = outcome(network, channels_last(x))
    assert operation == "ConvolveBackward"
    assert_alike(found, expected, 1e-4 if dtype == torch.float32 else 3e-2)


def depthwise(side, dilation):
    def make(channels, size):
        padding = side // 2 * dilation
        return nn.Conv2d(channels, channels, side, 1, padding, dilation, channels, bias=False)

    return make, "WideFilterBackward"


NEWER_LAYERS = {
    "layer norm": (lambda channels, size: ChannelNorm(channels), "NormalisePixelsBackward"),
    "position norm": (PositionNorm, "NormalisePixelsBackward"),
    "shift": (lambda channels, size: Shift(), "ShiftGroupsBackward"),
    "dilated 3": depthwise(3, 2),
    "plain 5": depthwise(5, 1),
    "dilated 5": depthwise(5, 2),
}


@pytest.mark.parametrize("kind", NEWER_LAYERS)
@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 19), CHANNELS, st.integers(1, 11), st.integers(1, 11)),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
    offset=st.sampled_from([0, 30]),
)
def test_a_layer_of_the_newer_families_matches_torch(built_for, kind, shape, dtype, offset):
    assume("norm" not in kind or shape[1] > 3)  # with fewer, a tiny variance magnifies rounding
    torch.manual_seed(0)
    make, wanted = NEWER_LAYERS[kind]
    network, x = holding(make(shape[1], shape[2:])), (torch.randn(shape) + offset).to(dtype)
    expected, _ = outcome(copy.deepcopy(network).double(), x.double())
    with fused(network):
        found, operation = outcome(network, channels_last(x))
    assert operation == wanted
    assert_alike(found, expected, 1e-4 if dtype == torch.float32 else 1e-2)


POLYNEXT = {"family": "polynext", "widths": [12, 20, 32], "cells": [2, 1, 1], "stacks": 2}
POLYNEXT |= {"mixer": ["conv", "conv", "attention"], "mlp_ratio": 1.75}
MONET = {"family": "monet", "widths": [18, 40], "blocks": 1, "patch": 1}
NEWER = [POLYNEXT | {"norm": norm} for norm in ("layer", "position", "batch")]
NEWER += [MONET | {"norm": norm} for norm in ("layer", "batch")]


@pytest.mark.parametrize("model", NEWER, ids=lambda model: f"{model['family']} {model['norm']}")
def test_a_newer_network_has_the_same_gradients(model):
    torch.manual_seed(0)
    network = polynas.build_model({"data": {"name": "cifar10", "image_size": 12}, "model": model})
    for weight in network.parameters():  # or scales of one and a head of zeros would hide faults
        weight.data += 0.1 * torch.randn_like(weight)
    for layer in (each for each in network.modules() if hasattr(each, "momentum")):
        layer.momentum = 1.0  # with stale statistics, so high a degree overflows
    x = channels_last(torch.randn(20, 3, 12, 12))
    expected, _ = outcome(copy.deepcopy(network).double(), x.double())
    with fused(ours := copy.deepcopy(network)):
        assert_alike(outcome(ours, x)[0], expected, 2e-3)
    with fused(network), torch.autocast("cpu", torch.bfloat16):
        rough, _ = outcome(network, x)
    assert_alike({"y": rough["y"]}, {"y": expected["y"]}, 0.2)


@pytest.mark.parametrize("decomposition", ["ccp", "ncp", "pdc"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_fused_block_is_as_exact_as_torchs_layers(built_for, decomposition, dtype):
    torch.manual_seed(0)
    model = {"decomposition": decomposition, "conv": "separable", "block_degree": 3, "alpha": 0.5}
    model |= {"blocks": 1, "widths": [20, 48], "init": "torch", "phi": ["ibn", "batch"]}
    network = polynas.build_model({"model": model}).blocks[1]
    x = channels_last(torch.randn(6, 20, 9, 9).to(dtype))
    network.forward = lambda x: type(network).forward(network, x, [])[0]

    def error(found):
        """The mean over tensors, since that of α, a single number, is one draw of the rounding."""
        errors = [(found[k] - v).norm() / v.norm().clamp(min=1) for k, v in expected.items()]
        return sum(errors) / len(errors)

    start = copy.deepcopy(network.state_dict())
    expected, _ = outcome(network.double(), x.double())
    errors = []
    for kernels_used in (contextlib.nullcontext, fused):
        network.float().zero_grad()
        network.load_state_dict(start)
        with kernels_used(network), torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            errors.append(error(outcome(network, x)[0]))
    assert errors[1] <= 1.5 * errors[0] + 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_convolution_hides_no_nan_and_spreads_none(dtype):
    network, x = nn.Sequential(convolution("separable", 5, 7, 1, True)), torch.randn(3, 5, 6, 6)
    x[1, 3, 2, 2] = torch.nan
    expected = network(x).isnan()
    with fused(network):
        assert torch.equal(network(channels_last(x.to(dtype))).isnan(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropblock_drops_the_same_squares(dtype):
    network, x = holding(DropBlock(0.3, 3)), channels_last(torch.randn(4, 8, 7, 7).to(dtype))
    expected, _ = outcome(network, x)
    with fused(network):
        found, _ = outcome(network, x)
    assert (found["y"] == 0).any()
    assert_alike(found, expected, 0)


def test_a_users_own_network_is_left_to_torch():
    write(
        "branching.py",
        """
        import torch
        from torch import nn

        class Branching(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.BatchNorm2d(1)
                self.heads = nn.ModuleList(nn.Linear(64, 10) for _ in range(2))

            def forward(self, x):
                y = self.norm(x)
                assert not self.training or "BatchNorm" in y.grad_fn.name()
                # The second head has no gradient at the first step.
                self.steps = getattr(self, "steps", 0) + self.training
                return self.heads[self.steps > 1](y.flatten(1))

        def build(input_shape, num_classes):
            return Branching()
        """,
    )
    assert len(finish(training({"family": "branching:build"}, epochs=1)).history) == 1


@pytest.mark.parametrize("base", ["rpolynet18", "dpolynet18", "dpdc"])
def test_a_whole_network_has_the_same_gradients_and_is_left_as_it_was(base):
    torch.manual_seed(0)
    model = {"base": base, "width_scale": 0.125, "blocks": 1, "alpha": 0.5, "init": "torch"}
    network, x = polynas.build_model({"model": model}), torch.randn(8, 3, 16, 16)
    expected, _ = outcome(copy.deepcopy(network).double(), x.double())
    with fused(network):
        found, _ = outcome(network, channels_last(x))
    assert_alike(found, expected, 2e-3)
    assert not any(
        {"forward", "added_to", "first_terms"} & vars(each).keys() for each in network.modules()
    )


def test_threads_change_no_bit():
    newer = (make(12, (6, 6)) for make, _ in NEWER_LAYERS.values())
    network = holding(nn.Sequential(convolution("separable", 12, 12, 1, True), IBN(9, 3), *newer))
    x = channels_last(torch.randn(41, 12, 6, 6))
    results = []
    for threads, each in ((3, copy.deepcopy(network)), (1, network)):
        torch.set_num_threads(threads)
        with fused(each):
            results.append(outcome(each, x)[0])
    assert_alike(*results, 0)


def test_training_goes_on_without_a_compiler(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("POLYNAS_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "absent")
    monkeypatch.setattr(kernels, "library", kernels.library.__wrapped__)
    assert finish(training(epochs=1)).history[0]["val_accuracy"] > 0.1
    assert "slower without a C++ compiler" in caplog.text
