"""The `model` section: the table of families, and what each must offer."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from polynas.config.values import Section, as_word, require_mapping
from polynas.errors import ConfigError, suggest

if TYPE_CHECKING:
    from torch import Tensor, nn

# A family's file has its keys and its network. They are named and not imported, since they need
# torch, which a process that only passes configs on should not wait for.
FAMILIES = {
    "polynet": "polynet:PolyNetConfig",
    "polynext": "polynext:PolyNeXtConfig",
    "monet": "monet:MONetConfig",
    "head": "head:HeadConfig",
    "resnet": "resnet:ResNetConfig",
    "sckn": "sckn:SCKNConfig",
    "alexnet": "hemet:AlexNetConfig",
    "squeezenet": "hemet:SqueezeNetConfig",
    "inception": "hemet:InceptionConfig",
}
_FROM_A_BUILDER = "custom:CustomConfig"


class InputShape(NamedTuple):
    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return "×".join(map(str, self))


class ModelConfig(Section):
    """A family's keys. Its costs, export and encryption all come from the network it builds."""

    family: str

    def canonical(self, shape: InputShape) -> Self:
        """The one spelling of this network for inputs of `shape`, which it must fit."""
        return self

    def build(self, shape: InputShape, classes: int) -> "nn.Module":
        """The network of a canonical config."""
        raise NotImplementedError

    def start_from(self, network: "nn.Module", images: "Callable[[], Tensor]") -> None:
        """For a family whose weights start from a batch of training images."""

    @property
    def can_be_captured(self) -> bool:
        """In a CUDA graph. A user's own code may do anything."""
        return not self.users_code

    def summary(self) -> str:
        """A canonical config in a few words, for a table."""
        return self.family

    def takes_side(self, side: int) -> bool:
        """Whether a network that was built for larger images also trains on these."""
        return False

    @property
    def stage_widths(self) -> tuple[int, ...]:
        """Empty unless it is made of stages."""
        return ()

    @property
    def swaps(self) -> list[str]:
        """What a user's activations become, in turn. Empty if the network is left as it is."""
        return []

    @property
    def users_code(self) -> tuple[str, ...]:
        """What building it imports and runs, each as package.module:name."""
        return ()


def keys_of(family: str) -> type[ModelConfig]:
    return _load(FAMILIES[family])


def parse_model(tree: Any) -> ModelConfig:
    family = require_mapping(tree, ("model",)).get("family", "polynet")
    if isinstance(family, str) and ":" in family:
        return _load(_FROM_A_BUILDER).parse(tree, ("model",))
    name = str(as_word(family))
    if name not in FAMILIES:
        raise ConfigError(
            ("model", "family"),
            f"unknown family {family!r}. {suggest(name, FAMILIES)} "
            "A builder of your own is written package.module:function.",
        )
    own = keys_of(name)
    for key in (each for each in tree if each not in own.model_fields):
        if owners := [each for each in FAMILIES if key in keys_of(each).model_fields]:
            raise ConfigError(("model", key), f"is a key of {', '.join(owners)}, not of {name}.")
    return own.parse({**tree, "family": name}, ("model",))


def _load(place: str) -> type[ModelConfig]:
    return cast(type[ModelConfig], pkgutil.resolve_name(f"polynas.models.{place}"))
