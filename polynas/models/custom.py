"""`family: package.module:function`: a user's own `builder(input_shape, num_classes, **keys)`."""

from typing import Annotated, Any

from pydantic import ConfigDict
from torch import nn

from polynas.config.families import InputShape, ModelConfig
from polynas.errors import CombinationError, ConfigError
from polynas.models.imported import import_path, imported, require_call_fits

_AT = ("model", "family")


class CustomConfig(ModelConfig):
    """Every key but `family` goes to the builder, whose signature says which are known."""

    model_config = ConfigDict(extra="allow")

    family: Annotated[str, import_path("function")]

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def users_code(self) -> tuple[str, ...]:
        return (self.family,)

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        name, builder = self.family, imported(self.family, "function", _AT)
        given = ("input_shape", "num_classes")
        require_call_fits(builder, name, given, self.options, _AT, ("model",))
        try:
            network = builder(tuple(shape), classes, **self.options)
        except ValueError as error:
            # This is how a builder turns down a draw.
            raise CombinationError(_AT, f"{name} refused its keys: {error}") from error
        if not isinstance(network, nn.Module):
            kind = type(network).__name__
            raise ConfigError(_AT, f"{name} returned {kind}, not a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, network.parameters())):
            problem = f"{name} uses a lazy layer. Work out its size from input_shape instead."
            raise ConfigError(_AT, problem)
        return network

    def takes_side(self, side: int) -> bool:
        """Only its author knows. No recipe asks it to, so this is on their word."""
        return True

    def summary(self) -> str:
        options = (f"{key}={value}" for key, value in self.options.items())
        return " ".join((self.family.partition(":")[2], *options))
