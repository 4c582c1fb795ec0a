"""Gives a network's layers faster methods on a CPU, for as long as it is being trained."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from polynas.models.blocks import Term
from polynas.models.layers import DropBlock
from polynas.models.norms import IBN
from workers.speed import kernels
from workers.speed.functions import AveragePool, MaxPool, Normalise, moments

Method = Callable[[Tensor], Tensor]

_FEWEST_PIXELS = 2  # torch refuses to normalise one value, and should be the one to say so


@contextmanager
def fused(network: nn.Module) -> Iterator[None]:
    """Inside, layers have faster methods. On a GPU, or without the kernels, nothing changes.

    Only for our own families. A user's network may freeze a norm or take a second derivative.
    """
    is_possible = next(network.parameters()).is_cpu and kernels.library() is not None
    faster = [(each, _faster_methods(each)) for each in network.modules()] if is_possible else []
    for layer, methods in faster:
        for name, method in methods.items():
            vars(layer)[name] = functools.partial(_either, method, getattr(layer, name), layer)
    try:
        yield
    finally:
        for layer, methods in faster:
            for name in methods:
                del vars(layer)[name]


def _either(fast: Method, plain: Method, layer: nn.Module, x: Tensor) -> Tensor:
    # The kernels have no gradient for running statistics.
    has_gradient = layer.training or not torch.is_grad_enabled()
    fits = has_gradient and x.shape[2] * x.shape[3] >= _FEWEST_PIXELS
    return fast(x) if fits and kernels.takes(x) else plain(x)


def _faster_methods(layer: nn.Module) -> dict[str, Method]:
    match layer:
        case IBN():
            return {"forward": functools.partial(_normalise, layer.inst, layer.batch)}
        case nn.InstanceNorm2d():
            return {"forward": functools.partial(_normalise, layer, None)}
        case nn.BatchNorm2d():
            return {"forward": functools.partial(_normalise, None, layer)}
        case Term() if layer.alpha is not None and not layer.more_mixes:
            return {"share": functools.partial(_share, layer)}
        case nn.MaxPool2d(kernel_size=3, stride=1, padding=1):
            return {"forward": MaxPool.apply}
        case nn.AvgPool2d(kernel_size=3, stride=1, padding=1):
            return {"forward": AveragePool.apply}
        case nn.Conv2d(stride=(2, 2)) if layer.groups == layer.in_channels > 1:
            return {"forward": functools.partial(_convolve_in_float32, layer)}
        case DropBlock():
            return {"forward": functools.partial(_drop_blocks, layer)}
    return {}


def _convolve_in_float32(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """In bfloat16, the gradient of a strided depthwise convolution takes ten times as long."""
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(conv, x.float()).to(x.dtype)


def _drop_blocks(layer: DropBlock, x: Tensor) -> Tensor:
    """torch is slow to broadcast along the innermost axis, so the mask is written out in full."""
    return x * torch.empty_like(x).copy_(layer.mask(x)) if layer.training else x


def _share(term: Term, product: Tensor) -> Tensor:
    """α scales the norm's weight and bias, which spares four passes over the map."""
    mixed = term.mix(product).contiguous(memory_format=torch.channels_last)
    return _normalise(None, term.mix_norm, mixed, term.alpha)


def _normalise(
    instance: nn.InstanceNorm2d | None,
    batch: nn.BatchNorm2d | None,
    x: Tensor,
    gain: Tensor | None = None,
) -> Tensor:
    """`instance` has the first channels and `batch` the rest, with nothing split or joined."""
    norms = [each for each in (instance, batch) if each is not None]
    weight, bias = torch.cat([x.weight for x in norms]), torch.cat([x.bias for x in norms])
    # The kernels would read past the end of anything else.
    assert kernels.takes(x) and len(weight) == x.shape[1] and weight.dtype == torch.float32
    if gain is not None:
        weight, bias = weight * gain, bias * gain
    by_instance = 0 if instance is None else instance.num_features
    if instance is not None or norms[0].training:
        mean, variance = moments(x, by_instance)
    else:
        mean, variance = torch.empty(2, *x.shape[:2], dtype=torch.float32)
    if batch is not None:
        count = x.numel() // x.shape[1]
        _exchange_statistics(batch, mean[:, by_instance:], variance[:, by_instance:], count)
    inverse_std = variance.add_(norms[0].eps).rsqrt_()
    y: Tensor = Normalise.apply(x, weight, bias, mean, inverse_std, by_instance)
    return y


def _exchange_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """In training the running statistics learn from these. In evaluation they replace them."""
    if norm.training:
        norm.running_mean.lerp_(mean[0], norm.momentum)
        norm.running_var.lerp_(variance[0] * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked += 1
    else:
        mean.copy_(norm.running_mean)
        variance.copy_(norm.running_var)
