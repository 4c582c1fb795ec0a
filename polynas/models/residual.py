"""What the ResNet-shaped families share: keys, stem, head, shortcut and bottleneck."""

from typing import Annotated, Literal, Self

from pydantic import Field
from torch import Tensor, nn

from polynas.config.families import InputShape
from polynas.config.values import Count, OneOrMore, Word
from polynas.models.layers import Activation, make_activation, make_conv, make_pool, swapped_for_he
from polynas.models.stages import (
    STEM_STRIDES,
    Depth,
    StagedConfig,
    Stem,
    Width,
    require_depth_fits,
    stem_for,
)

_KERNEL_AND_STRIDE = {"small": (3, 1), "strided": (3, 2), "imagenet": (7, 2)}
_BOTTLENECK = 4  # times narrower than the block's output, for each group


class ResidualConfig(StagedConfig):
    blocks: OneOrMore[Depth] = (2,)
    widths: OneOrMore[Width] = (64, 128, 256, 512)
    stem: Stem = "auto"
    branch: Word[Literal["basic", "bottleneck"]] = "basic"
    groups: Annotated[Count, Field(le=1024)] = 1
    activation: Activation = "none"
    pool: Word[Literal["max", "avg", "none"]] = "max"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape).changed(stem=stem_for(self.stem, shape))
        require_depth_fits(shape, len(config.widths), config.stem_stride)
        if self.he:
            config = config.changed(
                activation=swapped_for_he(self.activation), pool=swapped_for_he(self.pool)
            )
        return config.with_defaults("groups") if self.branch == "basic" else config

    @property
    def stem_stride(self) -> int:
        return STEM_STRIDES[self.stem]

    @property
    def stem_width(self) -> int:
        return self.inner_width(self.widths[0]) // self.groups

    def inner_width(self, width: int) -> int:
        """Channels inside the branch of a block that puts out `width`."""
        return width if self.branch == "basic" else max(1, width // _BOTTLENECK) * self.groups

    def layout(self) -> str:
        return super().layout() + ("" if self.branch == "basic" else f" {self.branch}")


class ResidualNetwork(nn.Module):
    head: nn.Linear

    def __init__(self, config: ResidualConfig, channels: int) -> None:
        super().__init__()
        self.stem_conv = make_conv(channels, config.stem_width, *_KERNEL_AND_STRIDE[config.stem])
        self.stem_norm = nn.BatchNorm2d(config.stem_width)
        self.stem_activation = make_activation(config.activation)
        # The large stem has to halve the image again even in a network without pooling.
        pool = "avg" if config.pool == "none" else config.pool
        self.stem_pool = make_pool(pool if config.stem == "imagenet" else "none", stride=2)

    def stages(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem_pool(self.stem_activation(self.stem_norm(self.stem_conv(x))))
        logits: Tensor = self.head(self.stages(x).mean(dim=(2, 3)))
        return logits


def make_projection(inputs: int, outputs: int, stride: int) -> tuple[nn.Module, nn.Module]:
    """A convolution and its norm where the shape changes, and nothing where it does not."""
    if inputs == outputs and stride == 1:
        return nn.Identity(), nn.Identity()
    return make_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)


def bottleneck_tail(config: ResidualConfig, width: int, stride: int) -> list[nn.Module]:
    """What comes between a bottleneck's first activation and its last norm."""
    inner = config.inner_width(width)
    return [
        make_conv(inner, inner, 3, stride, groups=config.groups),
        nn.BatchNorm2d(inner),
        make_activation(config.activation),
        make_conv(inner, width, 1),
    ]
