"""`family: polynet`. The defaults are R-PolyNets-18."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from polynas.config.families.base import (
    InputShape,
    StagedConfig,
    Width,
    map_sizes,
    scaled,
    swapped_for_he,
)
from polynas.config.values import Count, Integer, Number, OneOrMore, OrNone, Share, Word
from polynas.errors import CombinationError


class PolyNetConfig(StagedConfig):
    PER_STAGE: ClassVar = ("blocks", "widths", "decomposition", "block_degree", "ranks", "phi")

    family: Literal["polynet"] = "polynet"
    decomposition: OneOrMore[Word[Literal["ncp", "ccp", "pdc"]]] = ("ncp",)
    block_degree: OneOrMore[Annotated[Integer, Field(ge=2, le=4)]] = (2,)
    ranks: OneOrMore[Width] = ()
    phi: OneOrMore[Word[Literal["ibn", "batch", "instance", "iternorm", "none"]]] = ()
    ibn_ratio: Annotated[Number, Field(ge=0, le=1)] = 0.8
    dropblock: Share = 0.1
    dropblock_size: Count = 7
    dense: Word[Literal["none", "previous", "stage", "all"]] = "none"
    alpha: OrNone[Number] = 0.0
    init: Word[Literal["wide", "torch"]] = "wide"
    mix_layers: Annotated[Count, Field(le=8)] = 1
    conv: Word[Literal["full", "separable"]] = "full"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape)
        phi = config.phi or ("ibn",) * (len(config.widths) - 1) + ("batch",)
        ranks = config.widths
        if config.ranks:
            stages = zip(config.decomposition, config.ranks, config.widths, strict=True)
            ranks = tuple(
                scaled(rank, self.width_scale) if decomposition == "pdc" else width
                for decomposition, rank, width in stages
            )
        ibn = {0.0: "batch", 1.0: "instance"}.get(self.ibn_ratio, "ibn")
        kinds = (ibn if kind == "ibn" else kind for kind in phi)
        config = config.changed(
            phi=tuple(map(swapped_for_he, kinds) if self.he else kinds), ranks=ranks
        )
        last_size = map_sizes(shape, len(config.widths), config.stem_stride)[-1]
        if last_size == 1 and config.phi[-1] in ("ibn", "instance"):
            raise CombinationError(
                ("model", "phi"),
                f"the network is too deep for {shape.height}×{shape.width} images: its last stage "
                f"has one pixel, which '{config.phi[-1]}' cannot normalise. "
                "Use 'batch' there, fewer stages or a larger data.image_size.",
            )
        return config._without_idle_keys()

    def _without_idle_keys(self) -> Self:
        has_one_stage = len(self.widths) == 1
        blocks_in_reach = max(self.blocks) if self.dense == "stage" else sum(self.blocks)
        is_idle = {
            "ibn_ratio": "ibn" not in self.phi,
            "mix_layers": set(self.decomposition) == {"ccp"},
            "dense": blocks_in_reach == 1,
            "pool": has_one_stage and self.stem != "imagenet",
            "dropblock": has_one_stage,
            "dropblock_size": has_one_stage or self.dropblock == 0,
        }
        return self.with_defaults(*(key for key, idle in is_idle.items() if idle))

    def summary(self) -> str:
        words = [_brief(self.decomposition), self._layout()]
        if set(self.block_degree) != {2}:
            words.append(f"degree {_brief(self.block_degree)}")
        if self.dense != "none":
            words.append(f"dense {self.dense}")
        if self.conv != "full":
            words.append(self.conv)
        if self.activation != "none":
            words.append(self.activation)
        return ", ".join(words)


def _brief(per_stage: tuple[object, ...]) -> str:
    return "/".join(map(str, per_stage if len(set(per_stage)) > 1 else per_stage[:1]))
