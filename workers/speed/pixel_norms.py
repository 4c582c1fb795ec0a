"""Layer and position norms on the CPU kernels, as an operation that autograd can follow."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from polynas.models.norms import ChannelNorm, PositionNorm
from workers.speed.kernels import call, channels_last

_MEASURE, _APPLY, _BOTH = (1, 0), (0, 1), (1, 1)


class PixelNorm(NamedTuple):
    layer: ChannelNorm | PositionNorm
    of_halves: bool  # it normalises the product of the two halves of x's channels
    multiplies: bool  # by `other`, in place of adding it

    def run(
        self, name: str, like: Tensor, passes: tuple[int, int], *tensors: Tensor | None
    ) -> None:
        settings = (int(self.of_halves), int(self.multiplies), *passes, float(self.layer.eps))
        call(name, like, *settings, *tensors)


class NormalisePixels(Function):
    """Gives the norm of `x`, plus or times `other` if that is given."""

    @staticmethod
    def forward(
        context: Any,
        norm: PixelNorm,
        x: Tensor,
        other: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        position: Tensor | None,
    ) -> Tensor:
        shape, layer = (len(x), len(weight), *x.shape[2:]), norm.layer
        y = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
        mean, variance = weight.new_empty(2, len(x), *x.shape[2:])
        given = (weight, bias, position, mean, variance)
        if isinstance(layer, PositionNorm):
            pooled = (layer.running_mean, layer.running_var)
            if layer.training:
                norm.run("pixel_norm", y, _MEASURE, x, other, *given, y)
                centre = mean.mean(dim=0)
                pooled = (centre, (variance + (mean - centre).square()).mean(dim=0))
                layer.learn(*pooled)
            mean[:], variance[:] = pooled
        norm.run("pixel_norm", y, _BOTH if position is None else _APPLY, x, other, *given, y)
        context.save_for_backward(x, other if norm.multiplies else None, *given)
        context.norm = norm
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, factor, weight, _, position, mean, _ = saved = context.saved_tensors
        dy, dx, dposition = channels_last(dy), torch.empty_like(x), None
        dother = dy if factor is None else torch.empty_like(dy)
        flat, tilt = mean.new_empty(2, *mean.shape)
        dweight, dbias = weight.new_zeros(2, len(x), len(weight))
        tensors = (*saved, dy, flat, tilt, dweight, dbias, dother, dx)
        if position is not None:
            context.norm.run("pixel_norm_backward", dy, _MEASURE, *tensors)
            dposition = tilt.sum(dim=0) * len(weight)
            flat[:], tilt[:] = flat.mean(dim=0), tilt.mean(dim=0)
        context.norm.run("pixel_norm_backward", dy, _BOTH if position is None else _APPLY, *tensors)
        dother_if_any = dother if context.needs_input_grad[2] else None
        return None, dx, dother_if_any, dweight.sum(dim=0), dbias.sum(dim=0), dposition
