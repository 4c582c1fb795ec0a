"""`family: package.module:function`: a user's own `builder(input_shape, num_classes, **keys)`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict
from torch import nn

from polynas.config.families import InputShape, ModelConfig
from polynas.config.values import OneOrMore, Section, Word
from polynas.errors import CombinationError, ConfigError
from polynas.models.imported import as_plain_python, fault, import_path, imported, require_call_fits
from polynas.models.swapped import Call, Swapped, calls_in

SWAPS = "he_activations"

_AT = ("model", "family")
_known_calls: dict[object, tuple[Call, ...]] = {}  # a search builds one network many times


class _Swaps(Section):
    he: bool = False
    he_activations: OneOrMore[Word[Literal["poly", "none"]]] = ()


class CustomConfig(ModelConfig):
    """All keys but `family` and the swaps go to the builder, which says what it knows."""

    model_config = ConfigDict(extra="allow")

    family: Annotated[str, import_path("function")]

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if key != SWAPS}

    @property
    def swaps(self) -> list[str]:
        return list((self.model_extra or {}).get(SWAPS) or ())

    @property
    def users_code(self) -> tuple[str, ...]:
        return (self.family,)

    def canonical(self, shape: InputShape) -> Self:
        """`he: true` becomes `he_activations: [poly]`, unless the builder has such a key."""
        keys = dict(self.model_extra or {})
        if keys.get(SWAPS, ...) is None:
            return self
        is_its_own = "he" in keys and "he" in inspect.signature(self._builder).parameters
        ours = {key: keys.pop(key) for key in ("he", SWAPS)[is_its_own:] if key in keys}
        asked, plain = _Swaps.parse(ours, ("model",)), type(self)(family=self.family, **keys)
        if not (kinds := asked.he_activations or ("poly",) * asked.he) or ours.get("he") is False:
            return plain
        return plain.changed(**{SWAPS: list(kinds if len(set(kinds)) > 1 else kinds[:1])})

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        name, given = self.family, ("input_shape", "num_classes")
        require_call_fits(self._builder, name, given, self.options, _AT, ("model",))
        try:
            with as_plain_python():
                network = self._builder(tuple(shape), classes, **self.options)
        except ValueError as error:
            # This is how a builder turns down a draw.
            raise CombinationError(_AT, f"{name} refused its keys: {error}") from error
        if not isinstance(network, nn.Module):
            kind = type(network).__name__
            raise ConfigError(_AT, f"{name} returned {kind}, not a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, network.parameters())):
            problem = f"{name} uses a lazy layer. Work out its size from input_shape instead."
            raise ConfigError(_AT, problem)
        return (
            Swapped(network, self._calls_in(network, shape), self.swaps) if self.swaps else network
        )

    def takes_side(self, side: int) -> bool:
        """Only its author knows. No recipe asks it to, so this is on their word."""
        return True

    def summary(self) -> str:
        words = [self.family.partition(":")[2], *(f"{k}={x}" for k, x in self.options.items())]
        kinds = "".join("p" if each == "poly" else "-" for each in self.swaps)
        return " ".join([*words, *([f"he={kinds}"] if kinds else [])])

    def _calls_in(self, network: nn.Module, shape: InputShape) -> tuple[Call, ...]:
        key = (self._builder, shape, self.model_dump_json(exclude={SWAPS}))
        try:
            return _known_calls.get(key) or _known_calls.setdefault(key, calls_in(network, shape))
        except (RuntimeError, ValueError, IndexError) as error:
            problem = f"cannot take a {shape} input: {fault(error, self.family)}."
            raise CombinationError(("model",), problem) from error

    @property
    def _builder(self) -> Callable[..., Any]:
        return imported(self.family, "function", _AT)
