"""What the ResNet-shaped families share: stem, head, shortcut and bottleneck."""

from torch import Tensor, nn

from polynas.config.families.base import StagedConfig
from polynas.models.layers import make_activation, make_conv, make_pool

_KERNEL_AND_STRIDE = {"small": (3, 1), "strided": (3, 2), "imagenet": (7, 2)}


class StagedNetwork(nn.Module):
    head: nn.Linear

    def __init__(self, config: StagedConfig, channels: int) -> None:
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


def bottleneck_tail(config: StagedConfig, width: int, stride: int) -> list[nn.Module]:
    """What comes between a bottleneck's first activation and its last norm."""
    inner = config.inner_width(width)
    return [
        make_conv(inner, inner, 3, stride, groups=config.groups),
        nn.BatchNorm2d(inner),
        make_activation(config.activation),
        make_conv(inner, width, 1),
    ]
