"""Runs a norm layer on the kernels, with the convolution before it and the sum or product after."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from polynas.models.norms import IBN, ChannelNorm, PositionNorm
from workers.speed import kernels
from workers.speed.convolving import as_convolution
from workers.speed.functions import Convolve, Norm, Normalise
from workers.speed.pixel_norms import NormalisePixels, PixelNorm

_BY_CHANNEL = (IBN, nn.InstanceNorm2d, nn.BatchNorm2d)
_BY_PIXEL = (ChannelNorm, PositionNorm)
NORMS = (*_BY_CHANNEL, *_BY_PIXEL)

_FEWEST_PIXELS = 2  # torch refuses to normalise one value, and should be the one to say so


class Normed(NamedTuple):
    """norm(layer(x)) × gain + offset, not yet worked out, so that it can join what follows."""

    norm: nn.Module
    layer: nn.Module | None
    x: Tensor
    gain: Tensor | None = None  # it scales the norm's weight and bias, and not the whole map
    offset: float = 0

    def alone(self) -> Tensor:
        return self._run(None, gives_sum=True)[0]

    def plus(self, other: Tensor) -> Tensor:
        return self._run(other, gives_sum=True)[0]

    def times(self, other: Tensor) -> Tensor:
        return self._run(other, gives_product=True)[1]

    def plus_and_times(self, other: Tensor) -> tuple[Tensor, Tensor]:
        return self._run(other, gives_sum=True, gives_product=True)

    def of_halves(self) -> Tensor:
        """With the product of the layer's two halves of channels in the place of its result."""
        x = self.x if self.layer is None else self.layer(self.x)
        if isinstance(self.norm, _BY_PIXEL) and _fits_pixels(self.norm, x, None):
            return self._by_pixel(PixelNorm(self.norm, of_halves=True, multiplies=False), x, None)
        return self._replace(layer=None, x=torch.mul(*x.chunk(2, dim=1))).alone()

    def _run(
        self, other: Tensor | None, *, gives_sum: bool = False, gives_product: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The sum and the product. One that is not asked for means nothing."""
        norm, layer, x, gain, offset = self
        can_join = isinstance(norm, _BY_CHANNEL)
        convolution = as_convolution(layer, x) if layer is not None and can_join else None
        if layer is not None and convolution is None:
            x = layer(x)
        gives_both = gives_sum and gives_product
        if isinstance(norm, _BY_PIXEL) and _fits_pixels(norm, x, other) and not gives_both:
            y = self._by_pixel(PixelNorm(norm, of_halves=False, multiplies=gives_product), x, other)
            return y, y
        shape = x.shape if convolution is None else convolution.result_shape(x)
        if not _fits(norm, x, shape, other):
            y = type(norm).forward(
                norm, x if convolution is None else Convolve.apply(x, *convolution)
            )
            y = y if gain is None else y * gain.to(y.dtype)
            y = y + offset if offset else y
            if other is None:
                return y, y
            return y + other if gives_sum else y, y * other if gives_product else y
        weight, bias, by_instance, last = _parts(norm)
        work = Norm(last, by_instance, gives_sum, gives_product)
        affine = self._affine(weight, bias, shape[1])
        total, product = Normalise.apply(work, *affine, other, x, *convolution or ())
        return total, product

    def _by_pixel(self, work: PixelNorm, x: Tensor, other: Tensor | None) -> Tensor:
        weight, bias = work.layer.weight, getattr(work.layer, "bias", None)
        bias = torch.zeros_like(weight) if bias is None else bias
        affine = self._affine(weight, bias, x.shape[1] / (1 + work.of_halves))
        position = getattr(work.layer, "position", None)
        y: Tensor = NormalisePixels.apply(work, x, other, *affine, position)
        return y

    def _affine(self, weight: Tensor, bias: Tensor, channels: float) -> tuple[Tensor, Tensor]:
        # The kernels would read past the end of anything else.
        assert len(weight) == channels and weight.dtype == torch.float32
        if self.gain is not None:
            weight, bias = weight * self.gain, bias * self.gain
        return weight, bias + self.offset if self.offset else bias


def _fits(norm: nn.Module, x: Tensor, shape: tuple[int, ...], other: Tensor | None) -> bool:
    has_pixels = shape[2] * shape[3] >= _FEWEST_PIXELS
    return isinstance(norm, _BY_CHANNEL) and has_pixels and _suits_kernels(norm, x, shape, other)


def _fits_pixels(norm: nn.Module, x: Tensor, other: Tensor | None) -> bool:
    is_its_size = not isinstance(norm, PositionNorm) or norm.position.shape == x.shape[2:]
    return is_its_size and _suits_kernels(norm, x, x.shape, other)


def _suits_kernels(
    norm: nn.Module, x: Tensor, shape: tuple[int, ...], other: Tensor | None
) -> bool:
    # They have no gradient for running statistics.
    has_gradient = norm.training or not torch.is_grad_enabled()
    is_alike = other is None or (
        kernels.takes(other) and (other.shape, other.dtype) == (shape, x.dtype)
    )
    return kernels.takes(x) and has_gradient and is_alike


def _parts(norm: Any) -> tuple[Tensor, Tensor, int, Any]:
    """Weight, bias, the channels that go by instance, and the layer that has the last channels."""
    if isinstance(norm, IBN):
        weight = torch.cat([norm.inst.weight, norm.batch.weight])
        bias = torch.cat([norm.inst.bias, norm.batch.bias])
        return weight, bias, norm.inst.num_features, norm.batch
    return norm.weight, norm.bias, norm.num_features * isinstance(norm, nn.InstanceNorm2d), norm
