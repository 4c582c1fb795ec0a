"""Runs depthwise and 1×1 convolutions on the kernels, where those are faster than oneDNN."""

import torch
from torch import Tensor, nn

from polynas.models.layers import Separable
from workers.speed import kernels
from workers.speed.functions import Convolution, Convolve, WideFilter

# The kernels want the matrix in the cache. Past these sizes, oneDNN is the faster.
_LARGEST_MATRIX = {torch.float32: 256 * 256, torch.bfloat16: 128 * 128}


def convolved(layer: nn.Module, x: Tensor) -> Tensor:
    # Attention filters half of a map's channels, which do not lie together until they are copied.
    if (
        isinstance(layer, nn.Conv2d)
        and _is_wide_depthwise(layer)
        and _is_ready(x := kernels.channels_last(x))
    ):
        assert layer.in_channels == x.shape[1] and layer.weight.dtype == torch.float32
        filtered: Tensor = WideFilter.apply(x, layer.weight, layer.dilation[0])
        return filtered
    convolution = as_convolution(layer, x)
    y: Tensor = (
        type(layer).forward(layer, x) if convolution is None else Convolve.apply(x, *convolution)
    )
    return y


def as_convolution(layer: nn.Module, x: Tensor) -> Convolution | None:
    """None unless the kernels should run this layer on `x`."""
    if not _is_ready(x):
        return None
    weights: tuple[Tensor | None, ...]
    match list(layer) if isinstance(layer, Separable) else [layer]:
        case [nn.Conv2d() as first, nn.Conv2d() as last] if _is_depthwise(first) and _suits(
            last, x
        ):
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


def _is_ready(x: Tensor) -> bool:
    is_cast = not torch.is_autocast_enabled("cpu") or x.dtype == torch.bfloat16
    return is_cast and kernels.takes(x)


def _is_depthwise(conv: nn.Conv2d, side: int = 3, dilation: int = 1) -> bool:
    is_apart = conv.groups == conv.in_channels == conv.out_channels
    return is_apart and _has_window(conv, side, dilation)


def _is_wide_depthwise(conv: nn.Conv2d) -> bool:
    is_wide = any(_is_depthwise(conv, *window) for window in ((3, 2), (5, 1), (5, 2)))
    return is_wide and conv.stride == (1, 1) and conv.bias is None


def _suits(conv: nn.Conv2d, x: Tensor) -> bool:
    is_small = conv.in_channels * conv.out_channels <= _LARGEST_MATRIX[x.dtype]
    return is_small and conv.groups == 1 and _has_window(conv, 1)


def _has_window(conv: nn.Conv2d, side: int, dilation: int = 1) -> bool:
    window = (conv.kernel_size, conv.padding, conv.dilation, conv.padding_mode)
    is_square = conv.stride[0] == conv.stride[1]
    padding = side // 2 * dilation
    return is_square and window == ((side,) * 2, (padding,) * 2, (dilation,) * 2, "zeros")
