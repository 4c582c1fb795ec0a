"""Finds the points of a space that stand for configs from outside it."""

from collections.abc import Callable, Iterator
from typing import Any

from polynas.config.document import leaves
from polynas.config.resolve import Config
from polynas.config.values import as_word
from polynas.errors import ConfigError
from search.space.dimensions import (
    Choice,
    Dimension,
    FamilyChoice,
    Point,
    Value,
    distinct_dimensions,
    lowest_point,
    searched_values,
)

_PASSES = 3


def point_of(
    template: Any, config_at: Callable[[Point], Config], target: Config, width_scale: Any = 1
) -> Point | None:
    """The point that gives `target`, found by matching one dimension after another.

    Canonical form has `width_scale` folded into the widths, so it is given separately.
    """
    wanted = _items(target)

    def distance(point: Point) -> float:
        try:
            return len(_items(config_at(point)).items() ^ wanted.items())
        except ConfigError:
            return float("inf")

    hints = wanted | {"model.width_scale": width_scale}
    point = lowest_point(template, {})
    for _ in range(_PASSES):
        for dimension in distinct_dimensions(template):
            if dimension.name in point:
                # Of equals the first wins, so the value that the config has goes first.
                values = [*_as_in(dimension, hints), *dimension.ends()]
                tries = [lowest_point(template, point | {dimension.name: x}) for x in values]
                point = min(tries, key=distance)
        if distance(point) == 0:
            return point
    return None


def nearest_point(template: Any, config: Config, searched: dict[str, Any]) -> Point:
    """As much of a trial from another search as this space can express."""
    known = _items(config) | searched
    found = ((each.name, next(_as_in(each, known), None)) for each in distinct_dimensions(template))
    return {name: value for name, value in found if value is not None}


def _items(config: Config) -> dict[str, Any]:
    """Every value by dotted key, with each item of a list under a key of its own."""
    flat = leaves(config.to_tree())
    lists = {key: values for key, values in flat.items() if isinstance(values, list)}
    items = {f"{key}.{index}": x for key, each in lists.items() for index, x in enumerate(each)}
    return {
        key: repr(x) if isinstance(x, list | dict) else x
        for key, x in (flat | items).items()
        if key not in lists
    }


def _as_in(dimension: Dimension, known: dict[str, Any]) -> Iterator[Value]:
    key = dimension.name.partition("#")[0]
    value = known.get(key, known.get(f"{key}.0"))  # one draw may serve all stages
    if not isinstance(dimension, Choice):
        if isinstance(value, int | float):
            yield dimension.nearest(value)
        return
    if isinstance(dimension, FamilyChoice):
        yield from (label for label in dimension.options if as_word(label) == value)
        return
    for label, option in dimension.options.items():
        parts = searched_values(dimension, option, (key,))
        if option == value or all(known.get(name, ...) == part for name, part in parts.items()):
            yield label
