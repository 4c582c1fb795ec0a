"""A config with ranges in it, as a tree whose open leaves are dimensions."""

import json
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from polynas.config.document import is_range
from polynas.config.families import FAMILIES, keys_of
from polynas.config.train import TrainConfig
from polynas.config.values import Amount, Count, Section, as_amount, as_word, rounded
from polynas.errors import ConfigError, KeyPath, dotted

Value = int | float | str  # of a choice, the label of its option
Point = dict[str, Value]  # by the name of the dimension

_BOUNDS = ("min", "max", "step")


@dataclass(frozen=True)
class Range:
    name: str
    low: float
    high: float
    step: float | None
    log: bool
    is_integer: bool

    @property
    def size(self) -> float:
        return math.inf if self.step is None else round((self.high - self.low) / self.step) + 1

    def values(self) -> Iterator[Value]:
        return map(self._nth, range(int(self.size)))

    def ends(self) -> Sequence[Value]:
        return self.cast(self.low), self.cast(self.high)

    def sample(self, rng: random.Random) -> Value:
        if self.log:
            return self.cast(math.exp(rng.uniform(math.log(self.low), math.log(self.high))))
        if self.step is None:
            return self.cast(rng.uniform(self.low, self.high))
        return self._nth(rng.randrange(int(self.size)))

    def cast(self, value: float) -> Value:
        return round(value) if self.is_integer else min(max(value, self.low), self.high)

    def nearest(self, value: float) -> Value:
        inside = min(max(value, self.low), self.high)
        if self.step is None:
            return inside
        return self._nth(round((inside - self.low) / self.step))

    def _nth(self, index: int) -> Value:
        return self.cast(self.low + index * (self.step or 0))


@dataclass(frozen=True)
class Choice:
    name: str
    options: dict[Value, Any]  # by label; an option may hold further dimensions

    def ends(self) -> Sequence[Value]:
        return list(self.options)

    def sample(self, rng: random.Random) -> Value:
        return rng.choice(self.ends())


@dataclass(frozen=True)
class FamilyChoice(Choice):
    """Stands for a whole `model` section. Each option has the keys of it that its family has."""


Dimension = Range | Choice
LONGEST_LIST = 64

Picker = Callable[[Dimension], Value]


class _Written(Section):
    """A range or a choice as the file has it."""

    values: Annotated[list[Any], Field(min_length=1)] | None = None
    min: Amount | None = None
    max: Amount | None = None
    step: Annotated[Amount, Field(gt=0)] | None = None
    log: bool = False
    length: Annotated[Count, Field(le=LONGEST_LIST)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values is not None:
            if self.model_fields_set - {"values", "length"}:
                raise ValueError("give either values, or min and max")
        elif self.min is None or self.max is None:
            raise ValueError("a range needs both min and max")
        elif self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        elif self.log and self.step is not None:
            raise ValueError("give either step or log")
        elif self.log and self.min <= 0:
            raise ValueError(f"a log range must start above 0, not at {self.min:g}")
        return self


@dataclass(frozen=True)
class _Place:
    key: KeyPath
    source: KeyPath  # where the key stands in the file
    branch: str = ""  # the options that lead here, which keep dimensions' names distinct
    is_custom: bool = False  # whether the key goes to a user's builder or block

    def child(self, name: str | int) -> "_Place":
        return replace(self, key=(*self.key, name), source=(*self.source, name))

    def option(self, index: int) -> "_Place":
        return replace(
            self, source=(*self.source, "values", index), branch=f"{self.branch}#{index}"
        )


def parse_section(name: str, node: Any) -> Any:
    """Turn ranges into dimensions."""
    parsed = _parse(node, _Place((name,), (name,)))
    return _by_family(parsed) if name == "model" else parsed


def _by_family(section: Any) -> Any:
    """Where `family` is searched, a key that only some of those families have is drawn for them."""
    choice = section.get("family") if isinstance(section, dict) else None
    if not isinstance(choice, Choice):
        return section
    names = {label: str(as_word(each)) for label, each in choice.options.items()}
    if not set(names.values()) <= FAMILIES.keys():
        return section
    keys = {label: keys_of(name).model_fields.keys() for label, name in names.items()}
    known = {key for each in keys.values() for key in each}
    options = {
        label: {k: x for k, x in section.items() if k in own or k not in known}
        | {"family": choice.options[label]}
        for label, own in keys.items()
    }
    is_all_shared = all(len(each) == len(section) for each in options.values())
    return section if is_all_shared else FamilyChoice(choice.name, options)


def _parse(node: Any, place: _Place) -> Any:
    if is_range(node, place.key):
        written = _Written.parse(node, place.source)
        if written.length is None:
            return _dimension(written, node, place)
        stages = (replace(place, key=(*place.key, stage)) for stage in range(written.length))
        return [_dimension(written, node, stage) for stage in stages]
    if isinstance(node, dict):
        if "block" in node or re.search(r"\w:\w", str(node.get("family"))):
            place = replace(place, is_custom=True)
        return {name: _parse(child, place.child(name)) for name, child in node.items()}
    if isinstance(node, list):
        return [_parse(child, place.child(index)) for index, child in enumerate(node)]
    return node


def draw(template: Any, pick: Picker) -> tuple[Any, Point]:
    """Fill in every dimension that the choices made lead to."""
    point: Point = {}

    def fill(node: Any) -> Any:
        if isinstance(node, Range):
            value = point[node.name] = pick(node)
            return rounded(value) if isinstance(value, float) else value
        if isinstance(node, Choice):
            point[node.name] = pick(node)
            return fill(node.options[point[node.name]])
        if isinstance(node, dict):
            return {key: fill(child) for key, child in node.items()}
        return [fill(child) for child in node] if isinstance(node, list) else node

    return fill(template), point


def lowest_point(template: Any, given: Point) -> Point:
    """Every range at its minimum and every choice at its first, except those `given`."""
    return draw(template, lambda each: given.get(each.name, each.ends()[0]))[1]


def dimensions(node: Any, given: Point | None = None) -> Iterator[tuple[Dimension, Point]]:
    """Every dimension, with the choices that lead to it."""
    given = given or {}
    if isinstance(node, Range | Choice):
        yield node, given
    if isinstance(node, Choice):
        for label, option in node.options.items():
            yield from dimensions(option, given | {node.name: label})
    for child in _children(node):
        yield from dimensions(child, given)


def distinct_dimensions(node: Any) -> list[Dimension]:
    """Each once, though several families may share it."""
    return list({each.name: each for each, _ in dimensions(node)}.values())


def fixed_values(section: Any) -> dict[str, Any]:
    """The values of a section that are the same in every draw."""
    if isinstance(section, Choice):
        first, *others = map(fixed_values, section.options.values())
        return {k: v for k, v in first.items() if all(other.get(k, ...) == v for other in others)}
    values = section if isinstance(section, dict) else {}
    return {key: node for key, node in values.items() if not any(dimensions(node))}


def count_points(node: Any) -> float:
    if isinstance(node, Range):
        return node.size
    if isinstance(node, Choice):
        return sum(map(count_points, node.options.values()))
    return math.prod(float(count_points(child)) for child in _children(node))


def all_points(node: Any) -> Iterator[Point]:
    """Of a finite space, in order, the last key changing fastest."""
    if isinstance(node, Range):
        yield from ({node.name: value} for value in node.values())
    elif isinstance(node, Choice):
        for label, option in node.options.items():
            yield from ({node.name: label} | point for point in all_points(option))
    elif open_children := [child for child in _children(node) if any(dimensions(child))]:
        for first in all_points(open_children[0]):
            yield from (first | rest for rest in all_points(open_children[1:]))
    else:
        yield {}


def searched_values(node: Any, drawn: Any, key: KeyPath = ()) -> dict[str, Any]:
    """What each searched key came to. Lists and mappings that were chosen whole are opened."""
    if isinstance(node, FamilyChoice):
        own = next(x for x in node.options.values() if x["family"] == drawn["family"])
        return {node.name: drawn["family"]} | searched_values(own, drawn, key)
    if isinstance(node, Range | Choice):
        return _opened(drawn, key)
    found: dict[str, Any] = {}
    for name in _keys(node):
        found |= searched_values(node[name], drawn[name], (*key, name))
    return found


def source_of(node: Any, point: Point, key: KeyPath) -> KeyPath:
    """Where in the file the value of `key` came from, at `point`."""
    if isinstance(node, FamilyChoice):
        return source_of(node.options[point[node.name]], point, key)
    if isinstance(node, Choice):
        label = point[node.name]
        return ("values", node.ends().index(label), *source_of(node.options[label], point, key))
    if key and key[0] in _keys(node):
        return (key[0], *source_of(node[key[0]], point, key[1:]))
    return key


def _dimension(written: _Written, node: dict[str, Any], place: _Place) -> Dimension:
    name, source = dotted(place.key) + place.branch, place.source
    if written.values is not None:
        options: dict[Value, Any] = {}
        for index, option in enumerate(written.values):
            label = option if isinstance(option, str) else json.dumps(option)
            if label in options:
                raise ConfigError(source, f"{label} is listed twice.")
            options[label] = _parse(option, place.option(index))
        return Choice(name, options)
    assert written.min is not None and written.max is not None
    low, high, step = written.min, written.max, written.step
    is_integer = _is_integer_key(place, node)
    if is_integer:
        if any(bound % 1 for bound in (low, high, step or 1)):
            raise ConfigError(source, "takes whole numbers, so min, max and step must be whole.")
        step = step or 1
    elif any(str(node.get(bound)).lower().endswith(("k", "m", "g")) for bound in _BOUNDS):
        raise ConfigError(source, "only whole numbers take k, M or G. Write the number out.")
    if step is not None:
        high = round(low + math.floor((high - low) / step + 1e-9) * step, 12)
    return Range(name, low, high, step or (1 if low == high else None), written.log, is_integer)


def _is_integer_key(place: _Place, node: dict[str, Any]) -> bool:
    """The schema knows, so `{min: 0, max: 1}` is not two values for a key that takes shares."""
    section, name = place.key[0], [part for part in place.key if isinstance(part, str)][-1]
    for schema in (TrainConfig,) if section == "train" else map(keys_of, FAMILIES):
        if name in schema.model_fields and not place.is_custom:
            return "float" not in repr(schema.model_fields[name].annotation)
    bounds = (as_amount(node.get(bound, 1)) for bound in _BOUNDS)
    return section == "data" or not any(isinstance(bound, float) for bound in bounds)


def _keys(node: Any) -> Sequence[Any]:
    if isinstance(node, dict):
        return list(node)
    return range(len(node)) if isinstance(node, list) else ()


def _children(node: Any) -> list[Any]:
    return [node[key] for key in _keys(node)]


def _opened(value: Any, key: KeyPath) -> dict[str, Any]:
    if not isinstance(value, dict | list):
        return {dotted(key): value}
    if isinstance(value, dict) and "decomposition" in key and "block" in value:
        # A user's block goes in one column with ours.
        options = {name: x for name, x in value.items() if name != "block"}
        return {dotted(key): value["block"]} | _opened(options, key)
    return {k: v for name in _keys(value) for k, v in _opened(value[name], (*key, name)).items()}
