"""Channels last, and the convolutions that oneDNN gets wrong in it."""

import copy

import pytest
import torch
from torch import nn

from tests.helpers import finish, training
from workers.speed.layout import make_safe_for_channels_last, use_channels_last


@pytest.mark.parametrize("channels", [1, 3, 7, 12, 16])
@pytest.mark.parametrize(("stride", "padding"), [(2, 0), ((3, 1), "valid"), (1, 1)])
def test_a_narrow_pointwise_convolution_has_the_right_gradient(channels, stride, padding):
    torch.manual_seed(0)
    conv = nn.Conv2d(channels, 8, 1, stride, padding)
    exact = copy.deepcopy(conv).double()
    make_safe_for_channels_last(conv)
    use_channels_last(conv)
    x = torch.randn(32, channels, 15, 16).contiguous(memory_format=torch.channels_last)
    conv(x).square().mean().backward()
    exact(x.double()).square().mean().backward()
    assert conv.state_dict().keys() == exact.state_dict().keys()
    torch.testing.assert_close(conv.weight.grad, exact.weight.grad.float(), atol=1e-5, rtol=1e-3)


def test_a_network_with_a_narrow_shortcut_learns():
    model = {"blocks": 1, "widths": [4, 16], "dropblock": 0, "init": "torch"}
    first, *_, last = finish(training(model, epochs=4)).history
    assert last["train_loss"] < first["train_loss"]
