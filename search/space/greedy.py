"""HEMET's search: swap one module at a time, from the last, and keep each swap that pays."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from polynas.errors import ConfigError
from search.space.dimensions import Choice, Point, Value, dimensions, lowest_point

_SWAP = re.compile(r"model\.swap\.\d+(#|$)")
_UNSWAPPED = ("false", "no", "off", "0")


def swap_chains(template: Any) -> list[tuple[Point, list[Choice]]]:
    """For each network, the choices that lead to it and its modules' swaps."""
    chains: dict[tuple[tuple[str, Value], ...], list[Choice]] = {}
    for dimension, given in dimensions(template):
        if isinstance(dimension, Choice) and _SWAP.match(dimension.name) and dimension.ends()[1:]:
            chains.setdefault(tuple(given.items()), []).append(dimension)
    if not chains:
        raise ConfigError(
            ("search", "sampler"),
            "greedy needs modules to swap, as in model.swap: {values: [false, true], length: 4}.",
        )
    return [(dict(given), swaps) for given, swaps in chains.items()]


def greedy_points(template: Any, cost_at: Callable[[Point], float]) -> Iterator[Point]:
    """Every point that it tries. Keys other than the swaps stay at their first value."""
    for given, swaps in swap_chains(template):
        labels = {each.name: sorted(each.ends(), key=_is_swapped) for each in swaps}
        best = lowest_point(template, given | {name: each[0] for name, each in labels.items()})
        yield best
        for name, (*_, swapped) in reversed(labels.items()):
            yield (tried := best | {name: swapped})
            best = min(best, tried, key=cost_at)


def _is_swapped(label: Value) -> bool:
    return str(label).lower() not in _UNSWAPPED
