"""Points of a space as rows of numbers, and their neighbours."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search.space.dimensions import (
    Choice,
    Dimension,
    Point,
    Range,
    Value,
    distinct_dimensions,
    draw,
)

Matrix = NDArray[np.float64]

_STEP = 0.2  # of a range, for a mutation


class Encoder:
    """Ordered values take one column, 1 wide, and unordered ones a column each. All are centred."""

    def __init__(self, template: Any) -> None:
        self._template = template
        self.dimensions = distinct_dimensions(template)
        self._codes = {x.name: _codes(x) for x in self.dimensions if isinstance(x, Choice)}
        widths = [self._width(dimension) for dimension in self.dimensions]
        self.column_keys = np.repeat(
            np.arange(len(widths)), np.array(widths, int)
        )  # the dimension of each
        self.owners = np.eye(len(widths))[self.column_keys]  # the same, as a matrix
        self.is_unordered = np.array(widths) > 1  # for each dimension

    def encode(self, points: Sequence[Point]) -> Matrix:
        """A dimension that a point lacks is given the average."""
        blocks = [np.empty((len(points), 0))]
        for dimension in self.dimensions:
            values = [point.get(dimension.name) for point in points]
            if isinstance(dimension, Range):
                rows = [[0 if x is None else _to_unit(dimension, float(x)) - 0.5] for x in values]
            else:
                rows = [self._codes[dimension.name][x] for x in values]
            blocks.append(np.array(rows).reshape(len(points), self._width(dimension)))
        return np.hstack(blocks)

    def distances(self, rows: Matrix, others: Matrix) -> Matrix:
        """Of each row to each other, in each dimension, from 0 to 1."""
        return np.asarray(np.sqrt((rows[:, None] - others) ** 2 @ self.owners))

    def fresh(self, rng: random.Random) -> Point:
        return draw(self._template, lambda dimension: dimension.sample(rng))[1]

    def mutated(self, parent: Point, rng: random.Random) -> Point:
        changed = rng.sample(list(parent), min(rng.choice((1, 1, 2, 2, 3)), len(parent)))

        def pick(dimension: Dimension) -> Value:
            value = parent.get(dimension.name)
            if value is None:
                return dimension.sample(rng)
            return _near(dimension, value, rng) if dimension.name in changed else value

        return draw(self._template, pick)[1]

    def _width(self, dimension: Dimension) -> int:
        return 1 if isinstance(dimension, Range) else len(self._codes[dimension.name][None])


def _codes(choice: Choice) -> dict[Value | None, list[float]]:
    labels = list(choice.options)
    codes: dict[Value | None, list[float]]
    if len(labels) <= 2 or all(isinstance(x, int | float) for x in choice.options.values()):
        ordered = labels if len(labels) <= 2 else sorted(labels, key=choice.options.__getitem__)
        codes = {label: [rank / max(len(labels) - 1, 1)] for rank, label in enumerate(ordered)}
    else:
        # Scaled so that any two options are one apart, as the ends of a range are.
        codes = dict(zip(labels, (np.eye(len(labels)) / math.sqrt(2)).tolist(), strict=True))
    centre = np.mean(list(codes.values()), axis=0)
    return {label: (code - centre).tolist() for label, code in (codes | {None: centre}).items()}


def _to_unit(span: Range, value: float) -> float:
    scale = math.log if span.log else float
    return (scale(value) - scale(span.low)) / (scale(span.high) - scale(span.low) or 1)


def _near(dimension: Dimension, value: Value, rng: random.Random) -> Value:
    if isinstance(dimension, Choice):
        return rng.choice([label for label in dimension.options if label != value] or [value])
    # At least a step, or a range of few values would never move.
    width = max(_STEP, 1 / dimension.size)
    unit = min(max(_to_unit(dimension, float(value)) + rng.gauss(0, width), 0), 1)
    low, high = dimension.low, dimension.high
    return dimension.nearest(
        low * (high / low) ** unit if dimension.log else low + unit * (high - low)
    )
