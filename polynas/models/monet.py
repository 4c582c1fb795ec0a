"""MONet: blocks of Mu-Layers, which multiply a full-rank and a low-rank view of their input.

Cheng, Chrysos, Georgopoulos and Cevher, "Multilinear Operator Networks", ICLR 2024.
`norm: batch` is ours. docs/networks.md has the equations.
"""

import itertools
import math
from typing import Annotated, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from polynas.config.families import InputShape
from polynas.config.values import Count, OneOrMore, Word
from polynas.errors import CombinationError
from polynas.models.layers import make_conv, start_normal
from polynas.models.norms import ChannelNorm
from polynas.models.stages import Depth, StagedConfig, Width, in_brief, require_depth_fits

_VARIANCE = 2  # times 1 / fan-in, in a Mu-Layer
_CUT_DEVIATION = 0.87962566103423978  # of a standard normal that is cut at ±2


class MONetConfig(StagedConfig):
    """The defaults are MONet-T."""

    family: Literal["monet"] = "monet"
    widths: OneOrMore[Width] = (64, 128, 192, 192)
    blocks: OneOrMore[Depth] = (4, 8, 12, 10)
    expansion: OneOrMore[Annotated[Count, Field(le=64)]] = (3,)
    shrinkage: Count = 8
    patch: Count = 2
    norm: Word[Literal["layer", "batch"]] = "layer"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape).changed(norm="batch" if self.he else self.norm)
        if min(config.widths) < self.shrinkage:
            problem = f"must be {self.shrinkage} or more, the shrinkage, not {min(config.widths)}."
            raise CombinationError(("model", "widths"), problem)
        if min(shape.height, shape.width) < self.stem_stride:
            problem = f"{self.patch} is too large for {shape.height}×{shape.width} images."
            raise CombinationError(("model", "patch"), problem)
        require_depth_fits(shape, len(config.widths), self.stem_stride, pads=False)
        return config

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return MONet(self, shape.channels, classes)

    def summary(self) -> str:
        words = ["monet", self.layout(), f"expansion {in_brief(self.expansion)}"]
        return ", ".join(words if self.norm == "layer" else [*words, "batch norm"])

    def takes_side(self, side: int) -> bool:
        return super().takes_side(side - side % self.stem_stride)

    @property
    def stem_stride(self) -> int:
        return 2 * self.patch

    def make_norm(self, channels: int) -> nn.Module:
        return ChannelNorm(channels, 1e-6) if self.norm == "layer" else nn.BatchNorm2d(channels)


class Shift(nn.Module):
    """Moves four groups of channels by a pixel: down, up, right, left. An edge is repeated."""

    def forward(self, x: Tensor) -> Tensor:
        cuts = [x.shape[1] * quarter // 4 for quarter in range(5)]
        moves = zip(itertools.pairwise(cuts), ((2, 1), (2, -1), (3, 1), (3, -1)), strict=True)
        return torch.cat([_moved(x[:, a:b], *move) for (a, b), move in moves if a < b], dim=1)


def _moved(x: Tensor, axis: int, step: int) -> Tensor:
    if (rest := x.shape[axis] - 1) == 0:
        return x
    if step > 0:
        return torch.cat([x.narrow(axis, 0, 1), x.narrow(axis, 0, rest)], axis)
    return torch.cat([x.narrow(axis, 1, rest), x.narrow(axis, rest, 1)], axis)


class MuLayer(nn.Module):
    def __init__(self, config: MONetConfig, width: int, inner: int, *, shifts: bool) -> None:
        super().__init__()
        rank = inner // config.shrinkage
        self.a, self.d, self.b, self.c = (
            make_conv(inputs, outputs, 1, bias=True)
            for inputs, outputs in ((width, inner), (width, rank), (rank, inner), (inner, width))
        )
        self.shift = Shift() if shifts else nn.Identity()
        self.norm_a, self.norm_b = config.make_norm(inner), config.make_norm(inner)
        self.alpha = nn.Parameter(torch.ones(1))
        start_normal(self, _VARIANCE)
        for conv in (self.a, self.d, self.b, self.c):
            _start_bias(conv, 0 if conv is self.c else 1)

    def forward(self, x: Tensor) -> Tensor:
        p = self.norm_a(self.shift(self.a(x)))
        q = self.norm_b(self.b(self.shift(self.d(x))))
        y: Tensor = self.c(p * (1 + q * self.alpha.to(q.dtype)))
        return y


class PolyBlock(nn.Module):
    def __init__(self, config: MONetConfig, width: int, expansion: int) -> None:
        super().__init__()
        self.norm = config.make_norm(width)
        self.spatial = MuLayer(config, width, width, shifts=True)
        # One layer norm serves twice. A BatchNorm cannot, since its two inputs' statistics differ.
        self.second_norm = None if config.norm == "layer" else config.make_norm(width)
        self.channel = MuLayer(config, width, expansion * width, shifts=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.spatial(self.norm(x))
        y: Tensor = x + self.channel((self.second_norm or self.norm)(x))
        return y


class MONet(nn.Module):
    def __init__(self, config: MONetConfig, channels: int, classes: int) -> None:
        super().__init__()
        first = config.widths[0]
        self.stem1 = nn.Conv2d(channels, first, config.patch, config.patch)
        self.stem2 = nn.Conv2d(first, first, 2, 2)
        pairs = itertools.pairwise(config.widths)
        self.down = nn.ModuleList(make_conv(*widths, 3, 2, bias=True) for widths in pairs)
        stages = zip(config.blocks, config.widths, config.expansion, strict=True)
        self.blocks = nn.ModuleList(
            PolyBlock(config, width, expansion)
            for count, width, expansion in stages
            for _ in range(count)
        )
        # Which halving comes before which block.
        starts = itertools.accumulate(config.blocks[:-1])
        self.stage_starts = {block: halving for halving, block in enumerate(starts)}
        self.head = nn.Linear(config.widths[-1], classes)
        for conv in (self.stem1, self.stem2, *self.down):
            assert isinstance(conv, nn.Conv2d)
            spread = 1 / math.sqrt(conv.weight.shape[1:].numel()) / _CUT_DEVIATION
            if not conv.weight.is_meta:
                nn.init.trunc_normal_(conv.weight, std=spread, a=-2 * spread, b=2 * spread)
            _start_bias(conv, 0)
        nn.init.zeros_(self.head.weight)
        _start_bias(self.head, 0)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem2(self.stem1(x))
        for index, block in enumerate(self.blocks):
            if (halving := self.stage_starts.get(index)) is not None:
                x = self.down[halving](x)
            x = block(x)
        logits: Tensor = self.head(x.mean(dim=(2, 3)))
        return logits


def _start_bias(layer: nn.Conv2d | nn.Linear, value: float) -> None:
    assert layer.bias is not None
    nn.init.constant_(layer.bias, value)
