"""PolyNeXt: cells of polynomial convolutions, attention and MLPs.

Wang, Gregory and Chrysos, "Activation-Free Backbones for Image Recognition", ICML 2026.
`norm: batch` and `stem: strided` are ours. docs/networks.md has the equations.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from polynas.config.families import InputShape
from polynas.config.values import Count, OneOrMore, Positive, Word
from polynas.errors import CombinationError
from polynas.models.layers import Separable, make_conv, make_depthwise, start_normal
from polynas.models.norms import ChannelNorm, PositionNorm
from polynas.models.stages import (
    STEM_STRIDES,
    Depth,
    StagedConfig,
    Stem,
    Width,
    after_stride,
    in_brief,
    require_depth_fits,
    stem_for,
)

Ratio = Annotated[Positive, Field(le=64)]

_VARIANCE = 2  # times 1 / fan-in, except in the stem, attention and the head
_HEAD_CHANNELS, _WIDTH_FOR_A_HEAD = 32, 64

# Where the logit of gate j starts.
_GATES: dict[str, Callable[[int], float]] = {
    "flat": lambda j: 0.5 ** max(j, 1),
    "shared": lambda j: -math.log(2 ** max(j, 1) - 1),
    "ramp": lambda j: -j / 2,
    "low": lambda j: -(j + 1) / 2,
}


class PolyNeXtConfig(StagedConfig):
    """The defaults are CPolyNeXt-LR."""

    DEPTH_KEY: ClassVar = "cells"

    family: Literal["polynext"] = "polynext"
    widths: OneOrMore[Width] = (72, 144, 288)
    cells: OneOrMore[Depth] = (2, 3, 3)
    stacks: OneOrMore[Annotated[Count, Field(le=16)]] = (3,)
    conv_ratio: OneOrMore[Ratio] = (1.0,)
    mlp_ratio: OneOrMore[Ratio] = (2.0,)
    mixer: OneOrMore[Word[Literal["conv", "attention"]]] = ("conv",)
    norm: Word[Literal["layer", "position", "batch"]] = "layer"
    gates: Word[Literal["flat", "shared", "ramp", "low"]] = "flat"
    down: Word[Literal["full", "separable"]] = "separable"
    stem: Stem = "small"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape).changed(stem=stem_for(self.stem, shape))
        require_depth_fits(shape, len(config.widths), config.stem_stride)
        if self.he and "attention" in config.mixer:
            raise CombinationError(
                ("model", "mixer"),
                "attention cannot be encrypted, since it multiplies two encrypted matrices. "
                "Use 'conv', or leave out he.",
            )
        if self.he and self.norm == "layer":
            config = config.changed(norm="position")
        stages = zip(config.mixer, config.conv_ratio, strict=True)
        config = config.changed(
            conv_ratio=tuple(x if kind == "conv" else 1.0 for kind, x in stages)
        )
        for key, fewest in (("conv_ratio", 1), ("mlp_ratio", 2)):
            for ratio, width in zip(getattr(config, key), config.widths, strict=True):
                if _share(ratio, width) < fewest:
                    problem = f"{ratio:g} leaves no channels in a stage of width {width}."
                    raise CombinationError(("model", key), problem)
        return config if len(config.widths) > 1 else config.with_defaults("down")

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return PolyNeXt(self, shape, classes)

    def summary(self) -> str:
        words = ["polynext", self.layout(), f"stacks {in_brief(self.stacks)}"]
        if "attention" in self.mixer:
            words.append(in_brief(self.mixer))
        return ", ".join(words if self.norm == "layer" else [*words, f"{self.norm} norm"])

    def takes_side(self, side: int) -> bool:
        return self.norm != "position" and super().takes_side(side)

    @property
    def stem_stride(self) -> int:
        return STEM_STRIDES[self.stem]


class _Stage(NamedTuple):
    config: PolyNeXtConfig
    number: int
    size: tuple[int, int]

    @property
    def width(self) -> int:
        return self.config.widths[self.number]

    def norm(self, channels: int) -> nn.Module:
        if self.config.norm == "position":
            return PositionNorm(channels, self.size)
        is_batch = self.config.norm == "batch"
        return nn.BatchNorm2d(channels) if is_batch else ChannelNorm(channels, bias=False)


class PolyConv(nn.Module):
    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        inner = _share(stage.config.conv_ratio[stage.number], stage.width)
        self.expand = make_conv(stage.width, inner, 1)
        self.coarse = make_depthwise(inner, 5 if stage.number else 3, dilation=2)
        self.fine = make_depthwise(inner, 3)
        self.blend = make_depthwise(inner, 3)
        self.project = make_conv(inner, stage.width, 1)
        self.norm = stage.norm(stage.width)
        start_normal(self, _VARIANCE)

    def product(self, x: Tensor) -> Tensor:
        h = self.expand(x)
        return torch.mul(self.coarse(h), self.fine(h).flip(1))

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        return _gated_sum(x, gate, self.norm(self.project(self.blend(self.product(x)))))


class PolyMLP(nn.Module):
    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        half = _share(stage.config.mlp_ratio[stage.number], stage.width) // 2
        self.expand = make_conv(stage.width, 2 * half, 1)
        self.norm = stage.norm(half)
        self.project = make_conv(half, stage.width, 1)
        start_normal(self, _VARIANCE)

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        a, b = self.expand(x).chunk(2, dim=1)
        return _gated_sum(x, gate, self.project(self.norm(a * b)))


class PolyAttention(nn.Module):
    """Attention with (1 + τ q·k)⁴ in the place of the exponential."""

    running_sum: Tensor

    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        self.heads = math.ceil(stage.width / _WIDTH_FOR_A_HEAD)
        inner = self.heads * _HEAD_CHANNELS
        self.norm = stage.norm(stage.width)
        self.expand = make_conv(stage.width, 2 * inner, 1)
        self.query, self.key, self.value = (make_depthwise(inner, side) for side in (5, 5, 3))
        self.tau = nn.Parameter(torch.full((self.heads,), -math.log(_HEAD_CHANNELS**0.5 - 1)))
        self.blend = make_depthwise(inner, 3)
        self.out_norm: nn.Module = nn.Identity()
        self.project = make_conv(inner, stage.width, 1)
        self.row_scale = None
        if stage.config.norm == "position":
            rows = (self.heads, math.prod(stage.size))
            self.momentum, self.out_norm = 0.1, stage.norm(inner)
            self.row_scale = nn.Parameter(torch.ones(rows))
            self.register_buffer("running_sum", torch.ones(rows))

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        a, b = self.expand(self.norm(x)).chunk(2, dim=1)
        q, k, v = (
            each.permute(0, 2, 3, 1).flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for each in (self.query(a), self.key(a), self.value(b))
        )
        q = q * self.tau.sigmoid().to(q.dtype)[:, None, None]
        weights = (1 + q @ k.mT).square().square()
        mixed = (weights @ v) * self._row_factors(weights).to(v.dtype)[..., None]
        mixed = mixed.transpose(1, 2).flatten(2).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
        return _gated_sum(x, gate, self.project(self.out_norm(self.blend(mixed))))

    def _row_factors(self, weights: Tensor) -> Tensor:
        if self.row_scale is None:
            return 1 / weights.sum(dim=3).clamp(min=1e-12)
        sums = self.running_sum
        if self.training:
            sums = weights.sum(dim=3, dtype=sums.dtype).mean(dim=0)
            self.running_sum.lerp_(sums.detach(), self.momentum)
        return self.row_scale / (sums + 1e-6)


class Cell(nn.Module):
    """Joins the last two cells' maps, and adds a mixer and an MLP for each stack."""

    def __init__(self, stage: _Stage) -> None:
        super().__init__()
        config, stacks = stage.config, range(stage.config.stacks[stage.number])
        mixer = PolyConv if config.mixer[stage.number] == "conv" else PolyAttention
        self.older, self.newer = (nn.Parameter(torch.ones(stage.width)) for _ in range(2))
        self.norm = stage.norm(stage.width)
        self.mixers = nn.ModuleList(mixer(stage) for _ in stacks)
        self.mlps = nn.ModuleList(PolyMLP(stage) for _ in stacks)
        # With shared gates, a stack's second is the next stack's first.
        self.gate_pairs = [
            (s, s + 1) if config.gates == "shared" else (2 * s, 2 * s + 1) for s in stacks
        ]
        starts = map(_GATES[config.gates], range(self.gate_pairs[-1][1] + 1))
        self.gates = nn.Parameter(torch.tensor(list(starts)))

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        u, v = (each.to(newer.dtype)[:, None, None] for each in (self.older, self.newer))
        x: Tensor = self.norm(older * u + newer * v)
        gates = self.gates.sigmoid()
        for mixer, mlp, (first, second) in zip(
            self.mixers, self.mlps, self.gate_pairs, strict=True
        ):
            x = mlp(mixer(x, gates[first]), gates[second])
        return x


class PolyNeXt(nn.Module):
    def __init__(self, config: PolyNeXtConfig, shape: InputShape, classes: int) -> None:
        super().__init__()
        kernel = 7 if config.stem == "imagenet" else 3
        self.stem = make_conv(shape.channels, config.widths[0], kernel, config.stem_stride)
        self.cells, self.down_older, self.down_newer = (nn.ModuleList() for _ in range(3))
        self.stage_starts: dict[int, int] = {}  # which halving comes before which cell
        for number, count in enumerate(config.cells):
            maps = after_stride(shape, config.stem_stride * 2**number, config.widths[number])
            stage = _Stage(config, number, (maps.height, maps.width))
            if number:
                self.stage_starts[len(self.cells)] = number - 1
                widths = config.widths[number - 1 : number + 1]
                self.down_older.append(_halving("separable", *widths))
                self.down_newer.append(_halving(config.down, *widths))
            self.cells.extend(Cell(stage) for _ in range(count))
        self.head_norm = stage.norm(stage.width)
        self.head_expand = make_conv(stage.width, 4 * stage.width, 1)
        self.head = nn.Linear(2 * stage.width, classes)

    def forward(self, x: Tensor) -> Tensor:
        older = newer = self.stem(x)
        for index, cell in enumerate(self.cells):
            if (halving := self.stage_starts.get(index)) is not None:
                older, newer = self.down_older[halving](older), self.down_newer[halving](newer)
            older, newer = newer, cell(older, newer)
        a, b = self.head_expand(self.head_norm(newer)).chunk(2, dim=1)
        logits: Tensor = self.head((a + a * b).mean(dim=(2, 3)))
        return logits


def _gated_sum(x: Tensor, gate: Tensor, branch: Tensor) -> Tensor:
    return x + branch * gate.to(branch.dtype)


def _halving(kind: str, inputs: int, outputs: int) -> nn.Module:
    if kind == "full":
        layers = nn.Sequential(OrderedDict(conv=make_conv(inputs, outputs, 3, 2)))
    else:
        depthwise, conv = make_depthwise(inputs, 3, 2), make_conv(inputs, outputs, 1)
        layers = Separable(OrderedDict(depthwise=depthwise, conv=conv))
    start_normal(layers, _VARIANCE)
    return layers


def _share(ratio: float, width: int) -> int:
    # The nudge keeps 0.29 × 100, which is 28.999…, from losing a channel.
    return int(ratio * width + 1e-9)
