"""The `model` section: one schema for each family of networks."""

from typing import Any

from polynas.config.families.base import ModelConfig
from polynas.config.families.custom import CustomConfig
from polynas.config.families.hemet import AlexNetConfig, InceptionConfig, SqueezeNetConfig
from polynas.config.families.polynet import PolyNetConfig
from polynas.config.families.resnet import ResNetConfig
from polynas.config.families.sckn import SCKNConfig
from polynas.config.values import as_word, require_mapping
from polynas.errors import ConfigError, suggest

FAMILIES: dict[str, type[ModelConfig]] = {
    "polynet": PolyNetConfig,
    "resnet": ResNetConfig,
    "sckn": SCKNConfig,
    "alexnet": AlexNetConfig,
    "squeezenet": SqueezeNetConfig,
    "inception": InceptionConfig,
}


def parse_model(tree: Any) -> ModelConfig:
    family = require_mapping(tree, ("model",)).get("family", "polynet")
    if isinstance(family, str) and ":" in family:
        return CustomConfig.parse(tree, ("model",))
    name = str(as_word(family))
    if name not in FAMILIES:
        raise ConfigError(
            ("model", "family"),
            f"unknown family {family!r}. {suggest(name, FAMILIES)} "
            "A builder of your own is written package.module:function.",
        )
    return FAMILIES[name].parse({**tree, "family": name}, ("model",))
