"""The stem and head that the ResNet-shaped families share."""

from torch import Tensor, nn

from polynas.models.layers import make_activation, make_conv, make_pool


class StagedNetwork(nn.Module):
    head: nn.Linear

    def __init__(self, channels: int, width: int, stem: str, activation: str, pool: str) -> None:
        super().__init__()
        is_small = stem == "small"
        self.stem_conv = make_conv(channels, width, *((3, 1) if is_small else (7, 2)))
        self.stem_norm = nn.BatchNorm2d(width)
        self.stem_activation = make_activation(activation)
        # The large stem has to halve the image again even in a network without pooling.
        self.stem_pool = make_pool("none" if is_small else "max" if pool == "max" else "avg", 2)

    def stages(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem_pool(self.stem_activation(self.stem_norm(self.stem_conv(x))))
        logits: Tensor = self.head(self.stages(x).mean(dim=(2, 3)))
        return logits
