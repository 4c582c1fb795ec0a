"""`family: resnet`. The defaults are ResNet-18."""

from typing import Literal, Self

from polynas.config.families.base import Activation, InputShape, StagedConfig


class ResNetConfig(StagedConfig):
    family: Literal["resnet"] = "resnet"
    activation: Activation = "relu"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape)
        # Only the imagenet stem pools.
        return config if config.stem == "imagenet" else config.with_defaults("pool")

    def summary(self) -> str:
        return f"resnet, {self._layout()}, {self.activation}"
