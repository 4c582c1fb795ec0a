import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional

from benchmarks import gradients
from workers.speed import functions, pooling
from workers.speed.stepper import Stepper


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pooling_with_its_fault_avoided_gives_torchs_results(device, monkeypatch):
    monkeypatch.setattr(pooling, "_is_at_risk", lambda _: True)
    for options in itertools.product([3], [None, 1, 2], [0, 1, (1, 0)], *[[False, True]] * 2):
        x = torch.randn(2, 8, 7, 6, requires_grad=True)
        expected = functional.avg_pool2d(x, *options)
        stepper = Stepper(nn.AvgPool2d(*options), bf16=False)
        found = stepper(x.to(device, memory_format=torch.channels_last)).cpu()
        torch.testing.assert_close(found, expected)
        weights = torch.randn_like(found)
        torch.testing.assert_close(*(torch.autograd.grad(y, x, weights) for y in (found, expected)))


def test_where_the_fault_is_no_pool_is_given_padding_with_channels_last(monkeypatch):
    monkeypatch.setattr(pooling, "_is_at_risk", lambda _: True)
    x = torch.randn(2, 8, 7, 6, requires_grad=True).to(memory_format=torch.channels_last)
    for counts_padding in (True, False):
        pool = nn.AvgPool2d(3, 1, 1, count_include_pad=counts_padding)
        step = Stepper(pool, bf16=False)(x).grad_fn
        assert not any(step._saved_padding) or step._saved_self.is_contiguous()


@pytest.mark.slow
def test_the_benchmark_tells_a_wrong_gradient_from_a_right_one(monkeypatch):
    case = gradients.CASES["average pooling"]
    assert gradients.is_near(*gradients.errors(case, bf16=False))
    if not torch.cuda.is_available():
        monkeypatch.setattr(functions.AveragePool, "backward", lambda _, g: g.roll(1, 2))
        assert not gradients.is_near(*gradients.errors(case, bf16=False))
