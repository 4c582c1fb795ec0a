"""The networks. Layers here know nothing of costs, encryption or parallelism."""

from torch import nn

from polynas.config.families.base import InputShape, ModelConfig
from polynas.config.families.custom import CustomConfig
from polynas.config.families.hemet import AlexNetConfig, InceptionConfig, SqueezeNetConfig
from polynas.config.families.polynet import PolyNetConfig
from polynas.config.families.resnet import ResNetConfig
from polynas.config.families.sckn import SCKNConfig
from polynas.models.custom import build_custom
from polynas.models.hemet import AlexNet, InceptionNet, SqueezeNet
from polynas.models.polynet import PolyNet
from polynas.models.resnet import ResNet
from polynas.models.sckn import SCKN


def build_network(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build the network that a canonical config describes."""
    match config:
        case PolyNetConfig():
            return PolyNet(config, shape.channels, classes)
        case ResNetConfig():
            return ResNet(config, shape.channels, classes)
        case SCKNConfig():
            return SCKN(config, shape, classes)
        case AlexNetConfig():
            return AlexNet(config, shape, classes)
        case SqueezeNetConfig():
            return SqueezeNet(config, shape.channels, classes)
        case InceptionConfig():
            return InceptionNet(config, shape.channels, classes)
        case CustomConfig():
            return build_custom(config, shape, classes)
    raise TypeError(f"no builder for {type(config).__name__}")
