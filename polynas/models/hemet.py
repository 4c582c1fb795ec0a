"""AlexNet, SqueezeNet and InceptionNet, and the swaps that make them shallower to encrypt.

Lou and Jiang, "HEMET", ICML 2021. Its appendix leaves out AlexNet's layout and some paddings
and pools of the others; docs/networks.md lists what we inferred.
"""

import itertools
import math
from typing import ClassVar, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from polynas.config.families import InputShape, ModelConfig
from polynas.config.values import OneOrMore, Positive, Word
from polynas.errors import CombinationError
from polynas.models.layers import Activation, make_activation, make_conv, make_pool, swapped_for_he
from polynas.models.stages import scaled

_SMALLEST_IMAGE = 32

_ALEXNET_CONVS = (96, 256, 384, 384, 256)
_ALEXNET_POOLS_AFTER = (1, 2, 5)
_ALEXNET_HIDDEN = (1024, 1024)

_FIRE_SQUEEZE = 32
_FIRE_EXPANDS = (64, 64, 128, 128)
_FIRE_POOLS_AFTER = (2,)

_INCEPTION_MODULES = (
    # 1×1, to 3×3, 3×3, to 5×5, 5×5, after the pool
    (64, 96, 128, 16, 32, 32),
    (128, 128, 192, 32, 96, 64),
    (192, 96, 208, 16, 48, 64),
    (160, 112, 224, 24, 64, 64),
    (128, 128, 256, 24, 64, 64),
    (112, 144, 288, 32, 64, 64),
    (256, 160, 320, 32, 128, 128),
    (256, 160, 320, 32, 128, 128),
    (384, 192, 384, 48, 128, 128),
)
_INCEPTION_POOLS_AFTER = (2, 7)


class HemetConfig(ModelConfig):
    width_scale: Positive = 1.0
    activation: Activation = "relu"
    pool: Word[Literal["max", "avg"]] = "max"
    he: bool = False

    def canonical(self, shape: InputShape) -> Self:
        if min(shape.height, shape.width) < _SMALLEST_IMAGE:
            raise CombinationError(
                ("model", "family"),
                f"{self.family} is too deep for {shape.height}×{shape.width} images. "
                f"Set data.image_size to {_SMALLEST_IMAGE} or more.",
            )
        if not self.he:
            return self
        return self.changed(
            activation=swapped_for_he(self.activation), pool=swapped_for_he(self.pool), he=False
        )

    def summary(self) -> str:
        return f"{self.family} ×{self.width_scale:.2g}, {self.activation}"


class AlexNetConfig(HemetConfig):
    family: Literal["alexnet"] = "alexnet"

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return AlexNet(self, shape, classes)


class _SwappableConfig(HemetConfig):
    MODULES: ClassVar[int]

    swap: OneOrMore[bool] = (False,)

    @model_validator(mode="after")
    def _check_swap(self) -> Self:
        if len(self.swap) not in (1, self.MODULES):
            problem = f"has {len(self.swap)} values, but {self.family} has {self.MODULES} modules."
            raise CombinationError(("swap",), problem)
        return self

    def canonical(self, shape: InputShape) -> Self:
        return super().canonical(shape).changed(swap=self.swap * (self.MODULES // len(self.swap)))

    def summary(self) -> str:
        swapped = "".join(str(number) for number, swap in enumerate(self.swap, start=1) if swap)
        return super().summary() + (f", swapped {swapped}" if swapped else "")


class SqueezeNetConfig(_SwappableConfig):
    MODULES: ClassVar = 4

    family: Literal["squeezenet"] = "squeezenet"

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return SqueezeNet(self, shape.channels, classes)


class InceptionConfig(_SwappableConfig):
    MODULES: ClassVar = 9

    family: Literal["inception"] = "inception"

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return InceptionNet(self, shape.channels, classes)


class Branches(nn.ModuleList):
    """Runs each branch on the same input, and concatenates their channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


class Fire(nn.Sequential):
    """Squeezes with a 1×1 convolution, then expands with a 1×1 beside a 3×3."""


class GlobalPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))


class AlexNet(nn.Sequential):
    def __init__(self, config: AlexNetConfig, shape: InputShape, classes: int) -> None:
        super().__init__()
        widths = [shape.channels, *_scaled(config, _ALEXNET_CONVS)]
        for number, (inputs, outputs) in enumerate(itertools.pairwise(widths), start=1):
            self.add_module(f"conv{number}", _unit(config, inputs, outputs, 3))
            if number in _ALEXNET_POOLS_AFTER:
                self.add_module(f"pool{number}", make_pool(config.pool, stride=2))
        self.flatten = nn.Flatten()
        stride = 2 ** len(_ALEXNET_POOLS_AFTER)
        pixels = math.ceil(shape.height / stride) * math.ceil(shape.width / stride)
        features = [widths[-1] * pixels, *_scaled(config, _ALEXNET_HIDDEN)]
        for number, (inputs, outputs) in enumerate(itertools.pairwise(features), start=1):
            self.add_module(f"linear{number}", _activated(config, nn.Linear(inputs, outputs)))
        self.head = nn.Linear(features[-1], classes)


class SqueezeNet(nn.Sequential):
    def __init__(self, config: SqueezeNetConfig, channels: int, classes: int) -> None:
        super().__init__()
        inputs, squeeze, *expands = _scaled(config, (64, _FIRE_SQUEEZE, *_FIRE_EXPANDS))
        self.stem = _activated(config, nn.Conv2d(channels, inputs, 3))
        self.stem_pool = make_pool(config.pool, stride=2, padding=0)
        for number, (expand, swap) in enumerate(zip(expands, config.swap, strict=True), start=1):
            if swap:
                module = _unit(config, inputs, 2 * expand, 3)
            else:
                both = Branches(_unit(config, squeeze, expand, kernel) for kernel in (1, 3))
                module = Fire(_unit(config, inputs, squeeze, 1), both)
            self.add_module(f"module{number}", module)
            if number in _FIRE_POOLS_AFTER:
                self.add_module(f"pool{number}", make_pool(config.pool, stride=2, padding=0))
            inputs = 2 * expand
        self.head = nn.Conv2d(inputs, classes, 1)
        self.head_pool = GlobalPool()


class InceptionNet(nn.Sequential):
    def __init__(self, config: InceptionConfig, channels: int, classes: int) -> None:
        super().__init__()
        [inputs] = _scaled(config, (192,))
        self.stem = _unit(config, channels, inputs, 3)
        for number, (row, swap) in enumerate(zip(_INCEPTION_MODULES, config.swap, strict=True), 1):
            one, to_three, three, to_five, five, pooled = _scaled(config, row)
            outputs = one + three + five + pooled
            module: nn.Module
            if swap:
                module = _unit(config, inputs, outputs, 3)
            else:
                branches = (
                    [_unit(config, inputs, one, 1)],
                    [_unit(config, inputs, to_three, 1), _unit(config, to_three, three, 3)],
                    [_unit(config, inputs, to_five, 1), _unit(config, to_five, five, 5)],
                    [make_pool(config.pool, stride=1), _unit(config, inputs, pooled, 1)],
                )
                module = Branches(nn.Sequential(*layers) for layers in branches)
            self.add_module(f"module{number}", module)
            if number in _INCEPTION_POOLS_AFTER:
                self.add_module(f"pool{number}", make_pool(config.pool, stride=2))
            inputs = outputs
        self.head_pool = GlobalPool()
        self.head = nn.Linear(inputs, classes)


def _scaled(config: HemetConfig, widths: tuple[int, ...]) -> list[int]:
    return [scaled(width, config.width_scale) for width in widths]


def _unit(config: HemetConfig, inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = make_conv(inputs, outputs, kernel, bias=True)
    if isinstance(config, InceptionConfig):
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), make_activation(config.activation))
    return _activated(config, conv)


def _activated(config: HemetConfig, layer: nn.Conv2d | nn.Linear) -> nn.Sequential:
    # With no normalisation, torch's default start shrinks the signal at every layer.
    nn.init.kaiming_normal_(
        layer.weight, nonlinearity="relu" if config.activation == "relu" else "linear"
    )
    return nn.Sequential(layer, make_activation(config.activation))
