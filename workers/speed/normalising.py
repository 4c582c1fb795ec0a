"""Runs a norm layer on the kernels, with the convolution before it and the sum or product after."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from polynas.models.norms import IBN
from workers.speed import kernels
from workers.speed.convolving import as_convolution
from workers.speed.functions import Convolve, Norm, Normalise

NORMS = (IBN, nn.InstanceNorm2d, nn.BatchNorm2d)

_FEWEST_PIXELS = 2  # torch refuses to normalise one value, and should be the one to say so


class Normed(NamedTuple):
    """norm(layer(x)) × gain, not yet worked out, so that it can join what follows."""

    norm: nn.Module
    layer: nn.Module | None
    x: Tensor
    gain: Tensor | None = None  # it scales the norm's weight and bias, and not the whole map

    def alone(self) -> Tensor:
        return self._run(None, gives_sum=True)[0]

    def plus(self, other: Tensor) -> Tensor:
        return self._run(other, gives_sum=True)[0]

    def times(self, other: Tensor) -> Tensor:
        return self._run(other, gives_product=True)[1]

    def plus_and_times(self, other: Tensor) -> tuple[Tensor, Tensor]:
        return self._run(other, gives_sum=True, gives_product=True)

    def _run(
        self, other: Tensor | None, *, gives_sum: bool = False, gives_product: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The sum and the product. One that is not asked for means nothing."""
        norm, layer, x, gain = self
        convolution = None if layer is None else as_convolution(layer, x)
        if layer is not None and convolution is None:
            x = layer(x)
        shape = x.shape if convolution is None else convolution.result_shape(x)
        if not _fits(norm, x, shape, other):
            y = type(norm).forward(
                norm, x if convolution is None else Convolve.apply(x, *convolution)
            )
            y = y if gain is None else y * gain.to(y.dtype)
            if other is None:
                return y, y
            return y + other if gives_sum else y, y * other if gives_product else y
        weight, bias, by_instance, last = _parts(norm)
        # The kernels would read past the end of anything else.
        assert len(weight) == shape[1] and weight.dtype == torch.float32
        if gain is not None:
            weight, bias = weight * gain, bias * gain
        work = Norm(last, by_instance, gives_sum, gives_product)
        total, product = Normalise.apply(work, weight, bias, other, x, *convolution or ())
        return total, product


def _fits(norm: nn.Module, x: Tensor, shape: tuple[int, ...], other: Tensor | None) -> bool:
    # The kernels have no gradient for running statistics.
    has_gradient = norm.training or not torch.is_grad_enabled()
    is_alike = other is None or (
        kernels.takes(other) and (other.shape, other.dtype) == (shape, x.dtype)
    )
    is_ours = isinstance(norm, NORMS) and kernels.takes(x)
    return is_ours and has_gradient and is_alike and shape[2] * shape[3] >= _FEWEST_PIXELS


def _parts(norm: Any) -> tuple[Tensor, Tensor, int, Any]:
    """Weight, bias, the channels that go by instance, and the layer that has the last channels."""
    if isinstance(norm, IBN):
        weight = torch.cat([norm.inst.weight, norm.batch.weight])
        bias = torch.cat([norm.inst.bias, norm.batch.bias])
        return weight, bias, norm.inst.num_features, norm.batch
    return norm.weight, norm.bias, norm.num_features * isinstance(norm, nn.InstanceNorm2d), norm
