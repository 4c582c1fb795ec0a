"""Small layers that several families use."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.config.values import Word

Activation = Word[Literal["none", "relu", "poly"]]


class DropBlock(nn.Module):
    """Zeroes squares of the feature map, in all channels alike (Ghiasi et al., NeurIPS 2018)."""

    def __init__(self, rate: float, size: int) -> None:
        super().__init__()
        self.rate = rate
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask(x) if self.training else x

    def mask(self, x: Tensor) -> Tensor:
        """One channel, which is zero in the squares and scaled up elsewhere."""
        batch, _, height, width = x.shape
        # The batch stands in as channels, last in memory, which is what the pool vectorises over.
        chances = torch.rand(1, height, width, batch, device=x.device).permute(0, 3, 1, 2)
        seeds = (chances < self.rate / self.size**2).float()
        dropped = functional.max_pool2d(seeds, self.size, stride=1, padding=self.size // 2)
        kept = 1 - dropped[0, :, None, :height, :width].contiguous()
        share = kept.mean()
        # On a small map one square can cover everything; such a batch passes unchanged.
        return torch.where(share > 0, kept / share, 1.0).to(x.dtype)

    def extra_repr(self) -> str:
        return f"rate={self.rate}, size={self.size}"


class Separable(nn.Sequential):
    """A depthwise convolution, and then a 1×1."""


class PolyActivation(nn.Module):
    """A trainable ax² + bx + c, which stands in for ReLU under encryption."""

    def __init__(self) -> None:
        super().__init__()
        # Nearly linear at first: a stack of larger squares overflows before it can learn.
        self.a = nn.Parameter(torch.full((1,), 0.01))
        self.b = nn.Parameter(torch.ones(1))
        self.c = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return (self.a.to(x.dtype) * x + self.b.to(x.dtype)) * x + self.c.to(x.dtype)


def without_autocast(x: Tensor) -> AbstractContextManager[Any]:
    """Where autocast is off already this does nothing, and so leaves no mark in an export."""
    device = "cuda" if x.is_cuda else "cpu"
    is_on = torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if is_on else nullcontext()


def swapped_for_he(choice: str) -> str:
    """The nearest layer that only adds and multiplies."""
    return {"relu": "poly", "max": "avg", "ibn": "batch", "instance": "batch"}.get(choice, choice)


def make_activation(kind: str) -> nn.Module:
    kinds: dict[str, type[nn.Module]] = {
        "none": nn.Identity,
        "relu": nn.ReLU,
        "poly": PolyActivation,
    }
    return kinds[kind]()


def make_pool(kind: str, stride: int, padding: int = 1) -> nn.Module:
    """A 3×3 pool. The average counts its padding as zeros, which keeps it one convolution."""
    if kind == "none":
        return nn.Identity()
    return (nn.MaxPool2d if kind == "max" else nn.AvgPool2d)(3, stride, padding)


def make_conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, *, groups: int = 1, bias: bool = False
) -> nn.Conv2d:
    """A convolution that pads to keep the size."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bias)


def make_depthwise(channels: int, kernel: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    padding = kernel // 2 * dilation
    return nn.Conv2d(channels, channels, kernel, stride, padding, dilation, channels, bias=False)


def start_normal(layers: nn.Module, variance: float) -> None:
    """Draw the weights of its convolutions from N(0, variance / fan-in)."""
    for weight in (each for each in layers.parameters() if each.ndim == 4):
        nn.init.normal_(weight, std=math.sqrt(variance / weight.shape[1:].numel()))
