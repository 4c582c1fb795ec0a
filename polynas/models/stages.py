"""The keys of any family whose stages each halve the image."""

import functools
import math
from typing import Annotated, Any, ClassVar, Literal, Self, get_origin

from pydantic import Field, model_validator

from polynas.config.families import InputShape, ModelConfig
from polynas.config.values import Count, Integer, OneOrMore, Positive, Word
from polynas.errors import CombinationError

MAX_WIDTH = 2**20  # once scaled

Width = Annotated[Count, Field(le=65_536)]
Depth = Annotated[Integer, Field(ge=0, le=256)]
Stem = Word[Literal["auto", "small", "strided", "imagenet"]]

STEM_STRIDES = {"small": 1, "strided": 2, "imagenet": 4}

# The papers keep the 3×3 stem up to STL-10 and Flowers, and change it for ImageNet.
_LARGEST_IMAGE_FOR_SMALL_STEM = 128


class StagedConfig(ModelConfig):
    """A key whose type is `OneOrMore` takes one value for all stages, or one for each.

    An empty tuple as its default stands for "worked out by `canonical`".
    """

    DEPTH_KEY: ClassVar[str] = "blocks"  # a stage with 0 of these is deleted

    widths: OneOrMore[Width]
    width_scale: Positive = 1.0
    he: bool = False

    @classmethod
    @functools.cache
    def per_stage_keys(cls) -> tuple[str, ...]:
        return tuple(k for k, x in cls.model_fields.items() if get_origin(x.annotation) is tuple)

    @model_validator(mode="before")
    @classmethod
    def _spread_one_width(cls, tree: dict[str, Any]) -> dict[str, Any]:
        if isinstance(tree.get("widths", ()), list | tuple):
            return tree
        lists = [x for key in cls.per_stage_keys() if isinstance(x := tree.get(key), list | tuple)]
        stages = max(map(len, lists), default=len(cls.model_fields["widths"].default))
        return {**tree, "widths": [tree["widths"]] * stages}

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        for key in self.per_stage_keys():
            values = getattr(self, key)
            if len(values) not in (0, 1, len(self.widths)):
                has = "has" if key in self.model_fields_set else "has by default"
                raise CombinationError(
                    (key,),
                    f"{has} {len(values)} values, but widths has {len(self.widths)}. "
                    "Give one value for all stages, one for each, or {values: [...]} to search.",
                )
        if not any(self.depths):
            raise CombinationError((self.DEPTH_KEY,), "every stage is empty.")
        return self

    def canonical(self, shape: InputShape) -> Self:
        kept = [index for index, depth in enumerate(self._each_stage(self.DEPTH_KEY)) if depth]
        config = self.changed(
            **{
                key: tuple(self._each_stage(key)[index] for index in kept)
                for key in self.per_stage_keys()
                if getattr(self, key)
            }
        )
        widths = tuple(scaled(width, self.width_scale) for width in config.widths)
        return config.changed(widths=widths, width_scale=1.0, he=False)

    def takes_side(self, side: int) -> bool:
        # A norm needs more than one pixel.
        return map_sizes(InputShape(1, side, side), len(self.widths), self.stem_stride)[-1] > 1

    @property
    def stage_widths(self) -> tuple[int, ...]:
        return self.widths

    @property
    def depths(self) -> tuple[int, ...]:
        depths: tuple[int, ...] = getattr(self, self.DEPTH_KEY)
        return depths

    @property
    def stem_stride(self) -> int:
        raise NotImplementedError

    def layout(self) -> str:
        return " ".join(f"{n}×{width}" for n, width in zip(self.depths, self.widths, strict=True))

    def _each_stage(self, key: str) -> tuple[Any, ...]:
        values: tuple[Any, ...] = getattr(self, key)
        return values * len(self.widths) if len(values) == 1 else values


def stem_for(stem: str, shape: InputShape) -> str:
    """What `auto` comes to."""
    is_small = max(shape.height, shape.width) <= _LARGEST_IMAGE_FOR_SMALL_STEM
    return stem if stem != "auto" else "small" if is_small else "imagenet"


def in_brief(per_stage: tuple[object, ...]) -> str:
    words = list(map(str, per_stage))
    return "/".join(words if len(set(words)) > 1 else words[:1])


def after_stride(shape: InputShape, stride: int, channels: int) -> InputShape:
    return InputShape(channels, math.ceil(shape.height / stride), math.ceil(shape.width / stride))


def map_sizes(shape: InputShape, stages: int, stem_stride: int = 1) -> list[int]:
    """The longer side of the feature map in each stage."""
    side = max(shape.height, shape.width)
    return [math.ceil(side / (stem_stride * 2**stage)) for stage in range(stages)]


def require_depth_fits(
    shape: InputShape, stages: int, stem_stride: int = 1, *, pads: bool = True
) -> None:
    """A stem that does not pad leaves out the pixels that fill no whole patch."""
    side = max(shape.height, shape.width)
    side -= 0 if pads else side % stem_stride
    sizes = map_sizes(InputShape(1, side, side), stages, stem_stride)
    if 1 in sizes[:-1]:
        raise CombinationError(
            ("model", "widths"),
            f"{stages} stages are too deep for {shape.height}×{shape.width} images, which are "
            f"down to one pixel in stage {sizes.index(1) + 1}. "
            "Use fewer stages or a larger data.image_size.",
        )


def scaled(width: int, scale: float) -> int:
    """Multiples of four keep vector units full, and merge nearly equal draws."""
    if width * scale > MAX_WIDTH:
        problem = f"gives {width * scale:.3g} channels; the limit is {MAX_WIDTH:,}."
        raise CombinationError(("model", "width_scale"), problem)
    return width if scale == 1 else max(4, int(width * scale / 4 + 0.5) * 4)
