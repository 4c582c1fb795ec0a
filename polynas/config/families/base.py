"""What the families' schemas have in common."""

import math
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from polynas.config.values import Count, Integer, OneOrMore, Positive, Section, Word
from polynas.errors import CombinationError

Width = Annotated[Count, Field(le=65_536)]
Activation = Word[Literal["none", "relu", "poly"]]

# The papers keep the 3×3 stem up to STL-10 and Flowers, and change it for ImageNet.
_LARGEST_IMAGE_FOR_SMALL_STEM = 128
_DEFAULT_STAGES = 4
_BOTTLENECK = 4  # times narrower than the block's output, for each group


class InputShape(NamedTuple):
    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return "×".join(map(str, self))


class ModelConfig(Section):
    family: str

    def canonical(self, shape: InputShape) -> Self:
        """The one spelling of this network for inputs of `shape`, which it must fit."""
        return self

    def takes_side(self, side: int) -> bool:
        """Whether a network that was built for larger images also trains on these."""
        return False

    def summary(self) -> str:
        """A canonical config in a few words, for a table."""
        return self.family


class StagedConfig(ModelConfig):
    """A stem, then stages of blocks that each halve the image."""

    # An empty tuple as a default stands for "worked out by `canonical`".
    PER_STAGE: ClassVar[tuple[str, ...]] = ("blocks", "widths")

    blocks: OneOrMore[Annotated[Integer, Field(ge=0, le=256)]] = (2,)
    widths: OneOrMore[Width] = (64, 128, 256, 512)
    width_scale: Positive = 1.0
    stem: Word[Literal["auto", "small", "strided", "imagenet"]] = "auto"
    branch: Word[Literal["basic", "bottleneck"]] = "basic"
    groups: Annotated[Count, Field(le=1024)] = 1
    activation: Activation = "none"
    pool: Word[Literal["max", "avg", "none"]] = "max"
    he: bool = False

    @model_validator(mode="before")
    @classmethod
    def _spread_one_width(cls, tree: dict[str, Any]) -> dict[str, Any]:
        if isinstance(tree.get("widths", ()), list | tuple):
            return tree
        lists = [tree[key] for key in cls.PER_STAGE if isinstance(tree.get(key), list | tuple)]
        stages = max(map(len, lists), default=_DEFAULT_STAGES)
        return {**tree, "widths": [tree["widths"]] * stages}

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        for key in self.PER_STAGE:
            values = getattr(self, key)
            if len(values) not in (0, 1, len(self.widths)):
                raise CombinationError(
                    (key,),
                    f"has {len(values)} values, but widths has {len(self.widths)}. "
                    "Give one value for all stages, one for each, or {values: [...]} to search.",
                )
        if not any(self.blocks):
            raise CombinationError(("blocks",), "every stage is empty.")
        return self

    def canonical(self, shape: InputShape) -> Self:
        kept = [index for index, blocks in enumerate(self._each_stage("blocks")) if blocks]
        config = self.changed(
            **{
                key: tuple(self._each_stage(key)[index] for index in kept)
                for key in self.PER_STAGE
                if getattr(self, key)
            }
        )
        if config.stem == "auto":
            is_small = max(shape.height, shape.width) <= _LARGEST_IMAGE_FOR_SMALL_STEM
            config = config.changed(stem="small" if is_small else "imagenet")
        require_depth_fits(shape, len(config.widths), config.stem_stride)
        widths = tuple(scaled(width, self.width_scale) for width in config.widths)
        config = config.changed(widths=widths, width_scale=1.0, he=False)
        if self.he:
            config = config.changed(
                activation=swapped_for_he(self.activation), pool=swapped_for_he(self.pool)
            )
        return config.with_defaults("groups") if self.branch == "basic" else config

    def takes_side(self, side: int) -> bool:
        # A norm needs more than one pixel.
        return map_sizes(InputShape(1, side, side), len(self.widths), self.stem_stride)[-1] > 1

    @property
    def stem_stride(self) -> int:
        return {"strided": 2, "imagenet": 4}.get(self.stem, 1)

    @property
    def stem_width(self) -> int:
        return self.inner_width(self.widths[0]) // self.groups

    def inner_width(self, width: int) -> int:
        """Channels inside the branch of a block that puts out `width`."""
        return width if self.branch == "basic" else max(1, width // _BOTTLENECK) * self.groups

    def _each_stage(self, key: str) -> tuple[Any, ...]:
        values: tuple[Any, ...] = getattr(self, key)
        return values * len(self.widths) if len(values) == 1 else values

    def _layout(self) -> str:
        stages = [f"{n}×{width}" for n, width in zip(self.blocks, self.widths, strict=True)]
        return " ".join(stages if self.branch == "basic" else [*stages, self.branch])


def map_sizes(shape: InputShape, stages: int, stem_stride: int = 1) -> list[int]:
    """The longer side of the feature map in each stage."""
    side = max(shape.height, shape.width)
    return [math.ceil(side / (stem_stride * 2**stage)) for stage in range(stages)]


def require_depth_fits(shape: InputShape, stages: int, stem_stride: int = 1) -> None:
    sizes = map_sizes(shape, stages, stem_stride)
    if 1 in sizes[:-1]:
        raise CombinationError(
            ("model", "widths"),
            f"{stages} stages are too deep for {shape.height}×{shape.width} images, which are "
            f"down to one pixel in stage {sizes.index(1) + 1}. "
            "Use fewer stages or a larger data.image_size.",
        )


def scaled(width: int, scale: float) -> int:
    """Multiples of four keep vector units full, and merge nearly equal draws."""
    return width if scale == 1 else max(4, int(width * scale / 4 + 0.5) * 4)


def swapped_for_he(choice: str) -> str:
    """The nearest layer that only adds and multiplies."""
    return {"relu": "poly", "max": "avg", "ibn": "batch", "instance": "batch"}.get(choice, choice)
