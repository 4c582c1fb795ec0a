"""The points that have been costed exactly, and a quick guess at the costs of others."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from search.space.dimensions import Point
from search.strategy.encoding import Encoder, Matrix

_ROWS_FOR_GUESSING = 1000
_RIDGE = 0.01
_SLIGHT_EFFECT = 0.03  # of the range of costs


class Appraisal(NamedTuple):
    identity: Hashable  # equal for points that would train the same thing
    costs: tuple[float, ...]  # the objectives other than accuracy, on a log scale
    excess: float = -1.0  # over the tightest constraint, on a log scale; feasible up to 0


Appraiser = Callable[[Point], Appraisal | None]  # None for a point that cannot be built


class Entry(NamedTuple):
    point: Point
    row: Matrix
    appraisal: Appraisal


class LinearFit:
    """Ridge regression. scikit-learn's would add a second to a search's start."""

    def __init__(self, x: Matrix, y: Matrix, ridge: float) -> None:
        self._x, self._y = x.mean(axis=0), y.mean(axis=0)
        centred = x - self._x
        self.slopes = np.linalg.solve(
            centred.T @ centred + ridge * np.eye(x.shape[1]), centred.T @ y
        )

    def __call__(self, x: Matrix) -> Matrix:
        return np.asarray(self._y + (x - self._x) @ self.slopes)


class CostCache:
    def __init__(self, encoder: Encoder, appraise: Appraiser) -> None:
        self._encoder = encoder
        self._appraise = appraise
        self._known: set[Hashable] = set()
        self.entries: list[Entry] = []
        self._low: Matrix = np.array(np.inf)
        self._high: Matrix = np.array(-np.inf)

    def unknown(self, points: Iterable[Point]) -> list[Point]:
        distinct = {frozenset(point.items()): point for point in points}
        return [point for key, point in distinct.items() if key not in self._known]

    def add(self, points: Iterable[Point], deadline: float = math.inf) -> list[Entry]:
        """Cost those of `points` that are new, and return the ones that can be built.

        It leaves the rest once it has a feasible one and `time.thread_time()` is past `deadline`.
        """
        new = self.unknown(points)
        added: list[Entry] = []
        for point, row in zip(new, self._encoder.encode(new), strict=True):
            if time.thread_time() > deadline and any(x.appraisal.excess <= 0 for x in added):
                break
            self._known.add(frozenset(point.items()))
            if (appraisal := self._appraise(point)) is not None:
                added.append(Entry(point, row, appraisal))
                if appraisal.excess <= 0:
                    self.widen(appraisal.costs)
        self.entries += added
        return added

    def widen(self, costs: Sequence[float]) -> None:
        self._low, self._high = np.minimum(self._low, costs), np.maximum(self._high, costs)

    def normalised(self, costs: Sequence[Sequence[float]] | Matrix) -> Matrix:
        """From 0 for the cheapest feasible point seen to 1 for the dearest."""
        if self._low.ndim == 0:  # none is feasible yet
            return np.zeros_like(costs)
        table = np.array(costs).reshape(len(costs), len(self._low))
        return np.asarray((table - self._low) / np.maximum(self._high - self._low, 1e-9))

    def refit(self) -> None:
        """Logs of costs nearly add, so the guess is linear in the keys."""
        recent = self.entries[-_ROWS_FOR_GUESSING:]
        x = np.array([entry.row for entry in recent])
        y = np.array([(*entry.appraisal.costs, entry.appraisal.excess) for entry in recent])
        self._fit = LinearFit(x, y, _RIDGE)
        slopes = self._fit.slopes[:, :-1] / np.maximum(self._high - self._low, 1e-9)
        effects = self._encoder.owners * slopes.sum(axis=1, keepdims=True) / max(slopes.shape[1], 1)
        self._leaning = effects / (np.ptp(x @ effects, axis=0) + _SLIGHT_EFFECT)

    def guess(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        """Costs and excess."""
        guessed = self._fit(rows)
        return guessed[:, :-1], guessed[:, -1]

    def leanings(self, rows: Matrix) -> Matrix:
        """For each key, from about -0.5 at its cheapest value to 0.5, or 0 if it costs nothing."""
        return np.asarray(rows @ self._leaning)
