"""A Gaussian process over trials' readings, which predicts their score at full length.

A reading is the final score, shrunk a little, plus a gap that wanders off from zero as one goes
back in the training. Like networks have like gaps, which is how slow starters are recognised.
Variances are of the standardised score.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from search.strategy.encoding import Matrix

_LINEAR = 0.45  # over all keys together
_BULK = 6.0
_TREND, _TREND_LENGTH = 1.8, 0.45
_SMOOTH, _KEY_LENGTH, _COST_LENGTH = 0.7, 0.55, 0.7  # the first length times the root of the keys
_COMMON_GAP = 0.02
_SHRINKAGE = 0.1
# Learned, from these priors: a trial's luck, like trials' gap, its own gap, a reading's noise.
_LEARNED = np.array([0.006, 0.032, 0.037, 0.013])
# How many observations each prior is worth.
_LEARNED_WEIGHT, _RELEVANCE_WEIGHT, _SCALE_WEIGHT = 5, 2.3, 3.5
_SURPRISE = 1.5  # a poor result this many variances below its prediction is partly an accident
_BELIEF_NOISE = 0.03
_ROUNDS = 3


class Sites(NamedTuple):
    """Networks, each at a moment of its training."""

    keys: Matrix  # centred
    trend: Matrix  # costs, and a warm start's rating
    bulk: Matrix  # how far its choices lean to the dear side, all together
    trial: NDArray[np.int64]  # -1 for one that is not drawn yet
    earliness: Matrix  # minus the log of its progress

    def take(self, index: Any) -> "Sites":
        return Sites(*(each[index] for each in self))

    def at(self, progress: Matrix | float) -> "Sites":
        return self._replace(earliness=-np.log(progress) * np.ones(len(self.trial)))


class Forecast(NamedTuple):
    mean: Matrix
    resolved: Matrix  # the part of its spread that the next reading takes away
    remaining: Matrix


class Surrogate:
    def __init__(self, column_keys: NDArray[np.int64]) -> None:
        self._column_keys = column_keys
        self._relevance = np.ones(column_keys.max(initial=0) + 1)
        self._learned = _LEARNED

    def fit(self, sites: Sites, scores: Matrix, doubted: NDArray[np.bool_]) -> None:
        """Of the `doubted`, those far below their prediction count for less."""
        self._sites, self._centre, self.scale = sites, scores.mean(), scores.std() or 1.0
        y, accidents = (scores - self._centre) / self.scale, np.zeros(len(scores))
        for round_ in range(1, _ROUNDS + 1):
            fixed, *parts = self._parts(sites, sites)
            self._covariance = _weighted([fixed, *parts], self._learned) + np.diag(accidents + 1e-6)
            self._inverse = np.linalg.inv(self._covariance)
            self._weights = self._inverse @ y
            self._amplitude = (self._weights @ y + _SCALE_WEIGHT) / (len(y) + _SCALE_WEIGHT)
            if round_ == _ROUNDS:
                return
            variance = 1 / np.diag(self._inverse)  # of each, given all the others
            miss = np.minimum(self._weights * variance, 0) * doubted
            accidents = np.maximum(miss**2 / _SURPRISE / self._amplitude - variance + accidents, 0)
            if round_ == _ROUNDS - 1:
                self._learn(parts)

    def believe(self, sites: Sites) -> None:
        """Suppose that these end as predicted, which sends the next trial somewhere else."""
        across, among = self._kernel(sites, self._sites), self._kernel(sites, sites)
        among += _BELIEF_NOISE * np.eye(len(among))
        self._inverse = np.linalg.inv(np.block([[self._covariance, across.T], [across, among]]))
        self._weights = np.append(self._weights, np.zeros(len(among)))
        self._sites = Sites._make(map(np.concatenate, zip(self._sites, sites, strict=True)))

    def mean(self, sites: Sites) -> Matrix:
        return np.asarray(
            self._centre + self.scale * self._kernel(sites, self._sites) @ self._weights
        )

    def forecast(self, following: Sites) -> Forecast:
        """For networks whose next reading is at these sites."""
        final = following.at(1)
        of_final, of_following = (self._kernel(x, self._sites) for x in (final, following))

        def covariance(a: Sites, of_a: Matrix, b: Sites, of_b: Matrix) -> Matrix:
            explained = ((of_a @ self._inverse) * of_b).sum(axis=1)
            return np.asarray(self._kernel(a, b, paired=True) - explained)

        whole = np.maximum(covariance(final, of_final, final, of_final), 1e-9)
        reading = np.maximum(covariance(following, of_following, following, of_following), 1e-9)
        shared = covariance(final, of_final, following, of_following)
        resolved = np.minimum(shared**2 / reading, 0.999 * whole) * (following.earliness > 0)
        spreads = self.scale * np.sqrt(self._amplitude * np.array([resolved, whole - resolved]))
        return Forecast(self._centre + self.scale * of_final @ self._weights, *spreads)

    def _learn(self, parts: list[Matrix]) -> None:
        """MacKay's step: a variance is what its part explains, for each degree of freedom used."""
        weights, inverse, own = self._weights, self._inverse, self._learned
        explained = own**2 * [weights @ each @ weights for each in parts] / self._amplitude
        used = own * [(inverse * each).sum() for each in parts]
        self._learned = (explained + _LEARNED_WEIGHT * _LEARNED) / (used + _LEARNED_WEIGHT)

        x = self._sites.keys * np.exp(-_SHRINKAGE * self._sites.earliness)[:, None]
        own, keys = _LINEAR * self._relevance / len(self._relevance), self._column_keys
        explained = own * self._relevance * np.bincount(keys, (weights @ x) ** 2) / self._amplitude
        used = own * np.bincount(keys, ((inverse @ x) * x).sum(axis=0))
        self._relevance = (explained + _RELEVANCE_WEIGHT) / (used + _RELEVANCE_WEIGHT)

    def _kernel(self, a: Sites, b: Sites, *, paired: bool = False) -> Matrix:
        return _weighted(self._parts(a, b, paired=paired), self._learned)

    def _parts(self, a: Sites, b: Sites, *, paired: bool = False) -> list[Matrix]:
        """The fixed one, and then the learned. Of every `a` with every `b`, or else row by row."""

        def left(values: Any) -> Any:
            return values if paired else values[:, None]

        def product_and_distance(x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
            product = (x * y).sum(axis=1) if paired else x @ y.T
            squared = left((x**2).sum(axis=1)) + (y**2).sum(axis=1) - 2 * product
            return product, np.maximum(squared, 0)

        stretch = np.sqrt(self._relevance[self._column_keys] / len(self._relevance))
        linear, in_keys = product_and_distance(a.keys * stretch, b.keys * stretch)
        _, in_costs = product_and_distance(a.trend, b.trend)
        apart = np.sqrt(5 * (in_keys / _KEY_LENGTH**2 + in_costs / _COST_LENGTH**2))
        alike = (1 + apart + apart**2 / 3) * np.exp(-apart)  # Matérn 5/2
        final = 1 + _LINEAR * linear + _BULK * left(a.bulk) * b.bulk + _SMOOTH * alike
        final += _TREND * np.exp(-in_costs / (2 * _TREND_LENGTH**2))

        s, t, same = left(a.earliness), b.earliness, left(a.trial) == b.trial
        kept = np.exp(-_SHRINKAGE * s) * np.exp(-_SHRINKAGE * t)
        walk = np.minimum(s, t)
        gap = walk / 2 + s * t / 4  # half a random walk, and half a steady slope
        fixed = kept * final + _COMMON_GAP * walk
        return [fixed, kept * same, gap * alike, gap * same, 1.0 * (same & (s == t) & (t > 0))]


def _weighted(parts: Iterable[Matrix], learned: Matrix) -> Matrix:
    fixed, *rest = parts
    return np.asarray(fixed + sum(x * part for x, part in zip(learned, rest, strict=True)))
