"""What a few short trainings say about each kind of network: a Bayesian linear model.

It predicts minus the log of the error, from a kind's options, the cost and the training's length.
"""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from search.space.dimensions import Point
from search.space.kinds import is_size
from search.strategy.encoding import Encoder, Matrix

_NOISE, _SPREAD_OF_AN_OPTION = 0.04, 0.1
# A short training understates what size is worth, and a cheaper kind gets more steps in its time.
_WORTH_OF_COST, _SPREAD_OF_COST = 0.13, 0.015
_DEEPEST_FALL = 0.3  # below the median. A disaster would say too much about innocent options.
# Where no network fits a budget, all accuracy is lost. Merit saves only a share of the errors.
_WORTH_OF_FLOOR = 0.2  # times the odds of a right answer


class Scouted(NamedTuple):
    point: Point
    cost: float  # on a log scale
    length: float
    score: float | None  # None if it broke
    floor: float = 0  # the cost of its kind's cheapest size


class KindModel:
    def __init__(self, template: Any) -> None:
        self._encoder = encoder = Encoder(template)
        is_kind = np.array([not is_size(each.name) for each in encoder.dimensions], bool)
        self._columns = is_kind[encoder.column_keys]
        self.unknowns = int(self._columns.sum())
        self.fit([])

    def fit(self, scouted: Sequence[Scouted]) -> None:
        lengths, level = np.unique([each.length for each in scouted], return_inverse=True)
        y = -np.log(1.01 - np.array([each.score or 0 for each in scouted]))
        costs, of_level = np.array([x.cost for x in scouted], float), np.eye(len(lengths))[level]
        floors = np.array([each.floor for each in scouted], float)
        for peers in of_level.T == 1:
            y[peers] = np.maximum(y[peers] - np.median(y[peers]), -_DEEPEST_FALL)
            costs[peers] -= costs[peers].mean()
            floors[peers] -= floors[peers].mean()
        x = np.c_[self._rows([each.point for each in scouted]), costs, of_level]
        spreads = [*[_SPREAD_OF_AN_OPTION] * self.unknowns, _SPREAD_OF_COST, *[1] * len(lengths)]
        trusted = x.T * (1 + level) / _NOISE**2  # longer trainings say more
        covariance = np.linalg.inv(trusted @ x + np.diag(np.power(spreads, -2.0)))
        solve = covariance @ trusted
        mean = solve @ (y - _WORTH_OF_COST * costs)
        self._mean, own = mean[: self.unknowns], slice(self.unknowns)
        self._covariance = covariance[own, own]
        best = max((each.score or 0 for each in scouted), default=0)
        self._savings = -_WORTH_OF_FLOOR * best / (1.01 - best) * (solve @ floors)[own]

    def merits(self, points: Sequence[Point]) -> Matrix:
        """Of their kinds, at equal cost."""
        return np.asarray(self._rows(points) @ self._mean)

    def savings(self, points: Sequence[Point]) -> Matrix:
        """The merit that their kinds gain or lose by how cheap their sizes can be."""
        return np.asarray(self._rows(points) @ self._savings)

    def plausible_merits(self, points: Sequence[Point], rng: random.Random) -> Matrix:
        """By one draw from what it believes, so the best of these is worth a try."""
        normal = [rng.gauss() for _ in self._mean]
        drawn = self._mean + np.linalg.cholesky(self._covariance) @ normal
        return np.asarray(self._rows(points) @ drawn)

    def _rows(self, points: Sequence[Point]) -> Matrix:
        return self._encoder.encode(points)[:, self._columns]
