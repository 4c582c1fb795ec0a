"""The CPU kernels as operations that autograd can follow."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from workers.speed.kernels import call, channels_last


class Convolution(NamedTuple):
    """3×3 depthwise filters, a 1×1 matrix, or one and then the other.

    The map between them lives only in the cache, and the backward pass makes it again.
    """

    stride: int = 1
    filters: Tensor | None = None
    matrix: Tensor | None = None
    bias: Tensor | None = None

    def result_shape(self, x: Tensor) -> tuple[int, ...]:
        samples, channels, height, width = x.shape
        outputs = channels if self.matrix is None else len(self.matrix)
        return samples, outputs, -(-height // self.stride), -(-width // self.stride)

    def forward(self, x: Tensor) -> Tensor:
        y = torch.empty(self.result_shape(x), dtype=x.dtype, memory_format=torch.channels_last)
        call("convolve", x, y.shape[1], self.stride, x, *self[1:], y)
        return y

    def backward(
        self, x: Tensor, dy: Tensor, y: Tensor | None = None, factors: Tensor | None = None
    ) -> tuple[Tensor | None, ...]:
        """The gradients of `x` and of each field. The last two come from a norm that follows."""
        dx, *dweights = (
            None if each is None else torch.empty_like(each) for each in (x, *self[1:])
        )
        given = (dy.shape[1], self.stride, x, self.filters, self.matrix, dy, y, factors)
        call("convolve_backward", x, *given, dx, *dweights)
        return dx, None, *dweights


class Convolve(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, stride: int, *weights: Tensor | None) -> Tensor:
        context.save_for_backward(x, *weights)
        context.stride = stride
        return Convolution(stride, *weights).forward(x)

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = context.saved_tensors
        return Convolution(context.stride, *weights).backward(x, channels_last(dy))


class Norm(NamedTuple):
    layer: Any  # the BatchNorm that has the last channels, or an instance norm that has all
    by_instance: int  # channels
    gives_sum: bool
    gives_product: bool

    def statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the inverse deviation. In training, the running ones learn from these."""
        layer, shape = self.layer, x.shape[:2]
        found = (torch.empty(shape, dtype=torch.float32), torch.empty(shape, dtype=torch.float32))
        settings = (self.by_instance, int(layer.training), layer.momentum, layer.eps)
        call("statistics", x, *settings, x, layer.running_mean, layer.running_var, *found)
        if layer.training and layer.track_running_stats:
            layer.num_batches_tracked.add_(1)
        return found


class Normalise(Function):
    """With y as the norm of `x`, or of its convolution, gives y + `other` and y * `other`."""

    @staticmethod
    def forward(
        context: Any,
        norm: Norm,
        weight: Tensor,
        bias: Tensor,
        other: Tensor | None,
        x: Tensor,
        *convolution: Any,
    ) -> tuple[Tensor | None, ...]:
        mapped = Convolution(*convolution).forward(x) if convolution else x
        given = (*norm.statistics(mapped), weight, bias)
        wanted = (norm.gives_sum, norm.gives_product)
        results = tuple(torch.empty_like(mapped) if each else None for each in wanted)
        call("normalise", mapped, mapped, other, *given, *results)
        factor = other if norm.gives_product else None
        context.save_for_backward(x, mapped, factor, *given, *convolution[1:])
        context.by_instance, context.stride = norm.by_instance, convolution[:1]
        return results

    @staticmethod
    @once_differentiable
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        x, mapped, other, *rest = context.saved_tensors
        given, weights = rest[:4], rest[4:]
        dsum, dproduct = (None if each is None else channels_last(each) for each in gradients)
        if dproduct is None and dsum is not None:
            dy = dother = dsum
        else:
            dy, dother = torch.empty_like(mapped), torch.empty_like(mapped)
        dweight, dbias = torch.empty_like(given[2]), torch.empty_like(given[3])
        factors = dweight.new_empty(4, *mapped.shape[:2])
        inputs = (context.by_instance, mapped, other, dsum, dproduct, *given)
        call("normalise_backward", mapped, *inputs, dy, dother, factors, dweight, dbias)
        own = (None, dweight, dbias, dother if context.needs_input_grad[3] else None)
        if weights:
            return *own, *Convolution(*context.stride, *weights).backward(x, dy, mapped, factors)
        call("finish_backward", x, dy, x, factors, dx := torch.empty_like(x))
        return *own, dx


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
        dx = torch.empty_like(dy := channels_last(dy))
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
        return AveragePool.forward(context, channels_last(dy))


class WideFilter(Function):
    """Depthwise, 3×3 or 5×5, at any dilation and with stride 1."""

    @staticmethod
    def forward(context: Any, x: Tensor, filters: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(x, filters)
        context.window = (filters.shape[2], dilation)
        call("window", x, *context.window, x, filters, y := torch.empty_like(x), None, None)
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, filters = context.saved_tensors
        dx, dfilters = torch.empty_like(x), torch.empty_like(filters)
        call("window", x, *context.window, channels_last(dy), filters, dx, x, dfilters)
        return dx, dfilters, None


class ShiftGroups(Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        call("shift", x, 0, x, y := torch.empty_like(x))
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> Tensor:
        dx = torch.empty_like(dy := channels_last(dy))
        call("shift", dy, 1, dy, dx)
        return dx
