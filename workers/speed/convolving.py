"""Runs depthwise and 1×1 convolutions on the kernels, where those are faster than oneDNN."""

import torch
from torch import Tensor, nn

from polynas.models.layers import Separable
from workers.speed import kernels
from workers.speed.functions import Convolution, Convolve

# The kernels want the matrix in the cache. Past these sizes, oneDNN is the faster.
_LARGEST_MATRIX = {torch.float32: 256 * 256, torch.bfloat16: 128 * 128}


def convolved(layer: nn.Module, x: Tensor) -> Tensor:
    convolution = as_convolution(layer, x)
    y: Tensor = (
        type(layer).forward(layer, x) if convolution is None else Convolve.apply(x, *convolution)
    )
    return y


def as_convolution(layer: nn.Module, x: Tensor) -> Convolution | None:
    """None unless the kernels should run this layer on `x`."""
    is_cast = not torch.is_autocast_enabled("cpu") or x.dtype == torch.bfloat16
    if not (is_cast and kernels.takes(x)):
        return None
    weights: tuple[Tensor | None, ...]
    match list(layer) if isinstance(layer, Separable) else [layer]:
        case [nn.Conv2d() as first, nn.Conv2d() as last] if _suits(last, x):
            weights = (first.weight, last.weight, last.bias)
        case [nn.Conv2d() as first] if _is_depthwise(first):
            weights = (first.weight, None, first.bias)
        case [nn.Conv2d() as first] if _suits(first, x):
            weights = (None, first.weight, first.bias)
        case _:
            return None
    # The kernels would read past the end of anything else.
    assert first.in_channels == x.shape[1] and first.weight.dtype == torch.float32
    return Convolution(first.stride[0], *weights)


def _is_depthwise(conv: nn.Conv2d) -> bool:
    return conv.groups == conv.in_channels == conv.out_channels and _has_window(conv, 3)


def _suits(conv: nn.Conv2d, x: Tensor) -> bool:
    is_small = conv.in_channels * conv.out_channels <= _LARGEST_MATRIX[x.dtype]
    return is_small and conv.groups == 1 and _has_window(conv, 1)


def _has_window(conv: nn.Conv2d, side: int) -> bool:
    window = (conv.kernel_size, conv.padding, conv.dilation, conv.padding_mode)
    is_square = conv.stride[0] == conv.stride[1]
    return is_square and window == ((side, side), (side // 2, side // 2), (1, 1), "zeros")
