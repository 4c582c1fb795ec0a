"""The types that config values have. Each accepts a value as people write it."""

import re
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from polynas.errors import ConfigError, KeyPath, suggest

T = TypeVar("T")

_MULTIPLIERS = {"k": 1e3, "m": 1e6, "g": 1e9}
_SIGNIFICANT_DIGITS = 6
COMMA_ADVICE = "write decimals with a point, as in 0.1, and thousands with no separator"


def as_number(value: Any) -> Any:
    """Read quoted numbers; leave anything else for the caller to judge."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"-?\d+(,\d+)+", text):
        raise ValueError(f"'{value}' has a comma; {COMMA_ADVICE}")
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        raise ValueError(f"expected a number, not '{value}'") from None


def as_amount(value: Any) -> Any:
    """Also read `12M`. Only what is counted takes such a letter: elsewhere `m` is no million."""
    text = value.strip().lower() if isinstance(value, str) else ""
    if re.fullmatch(r"[\d.,e+]+ *[kmg]", text):
        return round(as_number(text[:-1]) * _MULTIPLIERS[text[-1]], 6)
    return as_number(value)


def as_word(value: Any) -> Any:
    """Ignore letter case, and read `null`, `off` and `false` as `none`."""
    word = str(value).strip().lower() if value is None or isinstance(value, str | bool) else value
    return "none" if word in ("null", "off", "no", "false") else word


def _none_by_name(value: Any) -> Any:
    return None if as_word(value) == "none" else value


def _none_as_spelt(value: Any) -> Any:
    return None if value in ("", "none", "None", "null", "off") else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def rounded(value: float) -> float:
    """Drop floating-point noise, so that 0.1 + 0.2 and 0.3 are the same trial."""
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


Integer = Annotated[int, BeforeValidator(as_amount)]
Count = Annotated[Integer, Field(ge=1)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(as_number)]
Amount = Annotated[Real, BeforeValidator(as_amount)]
Number = Annotated[Real, AfterValidator(rounded)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Word = Annotated[T, BeforeValidator(as_word)]
OrNone = Annotated[T | None, BeforeValidator(_none_by_name)]
NameOrNone = Annotated[T | None, BeforeValidator(_none_as_spelt)]  # "No" can be a name
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_as_list)]


class Section(BaseModel):
    """A frozen mapping that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, tree: Any, at: KeyPath = ()) -> Self:
        """Validate `tree`, which stands at `at` in its file, and word the first fault."""
        require_mapping(tree, at)
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            # A misspelt key explains a missing one, so it goes first.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = (*at, *_written_part(fault["loc"], tree))
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, ConfigError):
            raise type(cause)((*path, *cause.path), cause.problem)
        if fault["type"] == "extra_forbidden":
            raise ConfigError(path, f"unknown key. {suggest(path[-1], cls.model_fields)}")
        if fault["type"] == "missing":
            raise ConfigError(at, f"'{fault['loc'][-1]}' is missing.")
        if cause is not None:
            raise ConfigError(path, f"{str(cause).rstrip('.')}.")
        expected = fault["msg"].removeprefix("Input ")
        problem = f"{expected[0].lower()}{expected[1:]}, not {fault['input']!r}."
        if isinstance(fault["input"], list) and fault["input"] and at in (("model",), ("train",)):
            problem += " To search over a list, write {values: [...]}."
        raise ConfigError(path, problem)

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    def with_defaults(self, *keys: str) -> Self:
        """Forget the values of keys that have no effect."""
        return self.changed(**{key: type(self).model_fields[key].default for key in keys})


def require_mapping(tree: Any, at: KeyPath) -> dict[str, Any]:
    if not isinstance(tree, dict):
        raise ConfigError(at, f"expected keys and values, not {tree!r}.")
    return tree


def require_known_keys(tree: dict[str, Any], known: tuple[str, ...], at: KeyPath = ()) -> None:
    for key in tree:
        if key not in known:
            raise ConfigError((*at, key), f"unknown key. {suggest(key, known)}")


def _written_part(location: KeyPath, tree: Any) -> KeyPath:
    """Cut the index off a fault's location where the user wrote one value and no list."""
    for depth, key in enumerate(location):
        try:
            if not isinstance(tree, dict | list | tuple):
                return location[:depth]
            tree = tree[key]  # type: ignore[index]
        except (LookupError, TypeError):
            return location[:depth]
    return location
