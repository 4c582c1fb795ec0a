"""The networks. Layers here know nothing of costs, encryption or parallelism."""

from torch import nn

from polynas.config.families.base import InputShape, ModelConfig
from polynas.config.families.custom import CustomConfig
from polynas.config.families.polynet import PolyNetConfig
from polynas.models.custom import build_custom
from polynas.models.polynet import PolyNet


def build_network(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build the network that a canonical config describes."""
    match config:
        case PolyNetConfig():
            return PolyNet(config, shape.channels, classes)
        case CustomConfig():
            return build_custom(config, shape, classes)
    raise TypeError(f"no builder for {type(config).__name__}")
