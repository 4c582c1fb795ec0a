"""A polynomial network on a vector, such as a backbone's features. Degree 1 is a linear probe.

Its blocks are the CCP and NCP recursions of Chrysos et al., "Π-nets", CVPR 2020.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from polynas.config.families import InputShape, ModelConfig
from polynas.config.values import Count, Share, Word
from polynas.models.stages import Width

_ALPHA = 0.3  # where the weight of each product starts


class HeadConfig(ModelConfig):
    family: Literal["head"] = "head"
    degree: Annotated[Count, Field(le=8)] = 2  # of each block
    rank: Width = 128
    depth: Annotated[Count, Field(le=8)] = 1
    decomposition: Word[Literal["ccp", "ncp"]] = "ccp"
    dropout: Share = 0.3
    he: bool = False  # it has nothing to swap

    def canonical(self, shape: InputShape) -> Self:
        idle = ("rank", "depth", "decomposition") if self.degree == 1 else ()
        return self.with_defaults("he", *idle)

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return Head(self, shape.channels * shape.height * shape.width, classes)

    def summary(self) -> str:
        if self.degree == 1:
            return "linear probe"
        return f"{self.decomposition} head, {self.depth}×{self.rank}, degree {self.degree}"


class HeadBlock(nn.Module):
    def __init__(self, config: HeadConfig, inputs: int) -> None:
        super().__init__()
        rank, is_nested = config.rank, config.decomposition == "ncp"
        self.factors = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, rank, bias=False), nn.BatchNorm1d(rank))
            for _ in range(config.degree)
        )
        self.feedbacks = nn.ModuleList(
            nn.Linear(rank, rank) if is_nested else nn.Identity() for _ in range(config.degree - 1)
        )
        self.alphas = nn.ParameterList(torch.full((1,), _ALPHA) for _ in self.feedbacks)

    def forward(self, z: Tensor) -> Tensor:
        first, *others = self.factors
        y: Tensor = first(z)
        for factor, feedback, alpha in zip(others, self.feedbacks, self.alphas, strict=True):
            y = y + factor(z) * alpha.to(y.dtype) * feedback(y)
        return y


class Head(nn.Module):
    def __init__(self, config: HeadConfig, inputs: int, classes: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs, affine=False)
        self.dropout = nn.Dropout(config.dropout)
        widths = [inputs, *[config.rank] * config.depth * (config.degree > 1)]
        self.blocks = nn.Sequential(*(HeadBlock(config, each) for each in widths[:-1]))
        self.head = nn.Linear(widths[-1], classes)

    def bound_inputs(self, batches: Iterable[Tensor]) -> None:
        """Keep a rare feature as small as in training, where its own batch gave its variance."""
        variance = self.norm.running_var
        assert variance is not None
        seen = torch.stack([x.flatten(1).var(dim=0, correction=0) for x in batches]).cpu()
        usual = seen.masked_fill(seen == 0, torch.nan).nanmedian(dim=0).values.to(variance)
        # Nothing was learned of a feature that never varied, so it gets the smallest scale.
        variance.clamp_(min=torch.where(usual.isnan(), variance.max(), usual))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.dropout(self.norm(x.flatten(1)))))
        return logits
