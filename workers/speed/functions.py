"""The CPU kernels as operations that autograd can follow."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from workers.speed.kernels import call


def moments(x: Tensor, by_instance: int) -> tuple[Tensor, Tensor]:
    """Samples × channels: each sample's own in the first `by_instance`, and then the batch's."""
    mean, variance = torch.empty(2, *x.shape[:2], dtype=torch.float32)
    call("moments", x, by_instance, x, mean, variance)
    return mean, variance


class Normalise(Function):
    """The gradient takes `mean` and `inverse_std` to be those of `moments(x, by_instance)`."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        inverse_std: Tensor,
        by_instance: int,
    ) -> Tensor:
        call("normalise", x, x, mean, inverse_std, weight, bias, y := torch.empty_like(x))
        context.save_for_backward(x, mean, inverse_std, weight)
        context.by_instance = by_instance
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, mean, inverse_std, weight = context.saved_tensors
        gradients = tuple(map(torch.empty_like, (x, weight, weight)))
        given = (x, _channels_last(dy), mean, inverse_std, weight)
        call("normalise_backward", x, context.by_instance, *given, *gradients)
        return *gradients, None, None, None


class MaxPool(Function):
    """3×3 with stride 1. It notes each choice in one byte, where torch takes eight."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        y, chosen = torch.empty_like(x), torch.empty_like(x, dtype=torch.uint8)
        call("max_pool", x, x, y, chosen)
        context.save_for_backward(chosen)
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> Tensor:
        dx = torch.empty_like(dy := _channels_last(dy))
        call("max_pool_backward", dy, dy, *context.saved_tensors, dx)
        return dx


class AveragePool(Function):
    """3×3 with stride 1, which is its own transpose."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        call("average_pool", x, x, y := torch.empty_like(x))
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> Tensor:
        return AveragePool.forward(context, _channels_last(dy))


def _channels_last(gradient: Tensor) -> Tensor:
    return gradient.contiguous(memory_format=torch.channels_last)
