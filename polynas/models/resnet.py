"""ResNet (He et al., CVPR 2016) and ResNeXt (Xie et al., CVPR 2017), the paper's yardsticks.

As usual for small images, the stem is one 3×3 convolution. A bottleneck strides in its 3×3.
"""

from typing import Literal, Self

from torch import Tensor, nn

from polynas.config.families import InputShape
from polynas.models.layers import Activation, make_activation, make_conv
from polynas.models.residual import (
    ResidualConfig,
    ResidualNetwork,
    bottleneck_tail,
    make_projection,
)


class ResNetConfig(ResidualConfig):
    """The defaults are ResNet-18."""

    family: Literal["resnet"] = "resnet"
    activation: Activation = "relu"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape)
        # Only the imagenet stem pools.
        return config if config.stem == "imagenet" else config.with_defaults("pool")

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return ResNet(self, shape.channels, classes)

    def summary(self) -> str:
        return f"resnet, {self.layout()}, {self.activation}"


class ResidualBlock(nn.Module):
    def __init__(self, config: ResNetConfig, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        inner = config.inner_width(width)
        rest: list[nn.Module]
        if config.branch == "basic":
            first, rest = make_conv(inputs, inner, 3, stride), [make_conv(inner, width, 3)]
        else:
            first, rest = make_conv(inputs, inner, 1), bottleneck_tail(config, width, stride)
        self.branch = nn.Sequential(
            first,
            nn.BatchNorm2d(inner),
            make_activation(config.activation),
            *rest,
            nn.BatchNorm2d(width),
        )
        self.shortcut = nn.Sequential(*make_projection(inputs, width, stride))
        self.activation = make_activation(config.activation)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(self.branch(x) + self.shortcut(x))
        return y


class ResNet(ResidualNetwork):
    def __init__(self, config: ResNetConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels)
        self.blocks = nn.Sequential()
        inputs = config.stem_width
        for stage, (count, width) in enumerate(zip(config.blocks, config.widths, strict=True)):
            for position in range(count):
                stride = 2 if stage > 0 and position == 0 else 1
                self.blocks.append(ResidualBlock(config, inputs, width, stride))
                inputs = width
        self.head = nn.Linear(inputs, classes)

    def stages(self, x: Tensor) -> Tensor:
        y: Tensor = self.blocks(x)
        return y
