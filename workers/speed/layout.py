"""Puts a network's weights channels last, the layout that convolutions are fastest in."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDEST_VECTOR = 16  # floats


def use_channels_last(network: nn.Module) -> None:
    for weight in network.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)


def make_safe_for_channels_last(network: nn.Module) -> None:
    """On AVX2, oneDNN overruns a buffer in the gradient of a narrow, strided 1×1 convolution.

    It crashes, hangs or gives wrong numbers: github.com/uxlfoundation/oneDNN/issues/6035.
    Batches are always channels last, so this is needed whatever the weights' layout.
    """
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_at_risk(layer):
            layer.__class__ = _SubsampleFirst


def _is_at_risk(conv: nn.Conv2d) -> bool:
    _, inputs, *kernel = conv.weight.shape
    is_pointwise = kernel == [1, 1] and conv.padding in ((0, 0), "valid")
    return conv.weight.is_cpu and is_pointwise and max(conv.stride) > 1 and inputs < _WIDEST_VECTOR


class _SubsampleFirst(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        down, across = self.stride
        kept = x[..., ::down, ::across]
        return functional.conv2d(kept, self.weight, self.bias, groups=self.groups)
