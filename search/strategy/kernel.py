"""How alike two readings of learning curves are expected to be.

A reading is the final score, shrunk, plus a gap that grows from zero as one goes back in the
training. The score and the gap have the same parts: a constant, a line in the keys, a line in how
expensive the choices are, a trend in the costs, a smooth rest, and the trial's own luck. Each part
has a variance of its own, so the model can learn which kinds of network start slowly.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from search.strategy.encoding import Matrix

# Where learning starts. The variances are of the standardised score, in the order above.
_OF_SCORE = (1, 1, 6, 1.8, 0.6, 0.03)
_OF_GAP = (0.02, 0.05, 0.05, 0.05, 0.05, 0.02)
_NOISE, _SHRINKAGE = 0.01, 0.1
_TREND_LENGTH, _KEY_LENGTH, _COST_LENGTH = 0.45, 0.55, 0.7
_REACH = 5  # of each log from its start, so that a wild step cannot overflow
_LINEAR, _SMOOTH = 1, 4


class Sites(NamedTuple):
    """Networks, each at a moment of its training."""

    keys: Matrix  # centred
    trend: Matrix  # costs, and a warm start's rating
    bulk: Matrix  # how far its choices lean to the expensive side, all together
    trial: NDArray[np.int64]  # -1 for one that is not drawn yet
    earliness: Matrix  # minus the log of its progress

    def take(self, index: Any) -> "Sites":
        return Sites(*(each[index] for each in self))

    def at(self, progress: Matrix | float) -> "Sites":
        return self._replace(earliness=-np.log(progress) * np.ones(len(self.trial)))


class Kernel:
    def __init__(self, column_keys: NDArray[np.int64], logs: Matrix | None = None) -> None:
        """`logs` is of all that is learned, which ends with how much each key matters."""
        self.column_keys, keys = column_keys, column_keys.max(initial=0) + 1
        start = np.log([*_OF_SCORE, *_OF_GAP, _NOISE, _SHRINKAGE, *np.full(keys, 1 / keys)])
        self.logs: Matrix = start if logs is None else logs.clip(start - _REACH, start + _REACH)
        variances, (self._noise, self._shrinkage), self._relevance = np.split(
            np.exp(self.logs), [-keys - 2, -keys]
        )
        self._variances = variances.reshape(2, -1)

    def __call__(self, a: Sites, b: Sites, *, paired: bool = False) -> Matrix:
        """Of every `a` with every `b`, or else row by row."""
        parts, _ = self._parts(a, b, paired=paired)
        s, t = a.earliness if paired else a.earliness[:, None], b.earliness
        score, gap = np.tensordot(self._variances, parts, 1)
        noise = self._noise * parts[-1] * ((s == t) & (t > 0))
        return np.asarray(self._kept(s) * self._kept(t) * score + _gap(s, t) * gap + noise)

    def gradient(self, sites: Sites, pull: Matrix) -> Matrix:
        """By `logs`, of the sum of `pull` times the kernel among `sites`."""
        (parts, slope), x, t = self._parts(sites, sites), sites.keys, sites.earliness
        pulls = pull * np.array([np.outer(self._kept(t), self._kept(t)), _gap(t[:, None], t)])
        on_linear, on_smooth = np.tensordot(self._variances.T[[_LINEAR, _SMOOTH]], pulls, 1)
        on_distance, score = 2 * on_smooth * slope, np.tensordot(self._variances[0], parts, 1)
        columns = (x * ((on_linear - on_distance) @ x)).sum(axis=0) + on_distance.sum(axis=0) @ x**2
        by_value = (
            np.tensordot(pulls, parts, ([1, 2], [1, 2])).ravel(),
            [np.diag(pull) @ (t > 0), -2 * (pulls[0] * score).sum(axis=0) @ t],
            np.bincount(self.column_keys, columns, len(self._relevance)),
        )
        return np.asarray(np.concatenate(by_value) * np.exp(self.logs))

    def _kept(self, earliness: Matrix) -> Matrix:
        return np.asarray(np.exp(-self._shrinkage * earliness))

    def _parts(self, a: Sites, b: Sites, *, paired: bool = False) -> tuple[Matrix, Matrix]:
        """And the slope of the smooth part in the squared distance between keys."""

        def left(values: Any) -> Any:
            return values if paired else values[:, None]

        def product_and_distance(x: Matrix, y: Matrix) -> tuple[Matrix, Matrix]:
            product = (x * y).sum(axis=1) if paired else x @ y.T
            squared = left((x**2).sum(axis=1)) + (y**2).sum(axis=1) - 2 * product
            return product, np.maximum(squared, 0)

        stretch = np.sqrt(self._relevance[self.column_keys])
        linear, in_keys = product_and_distance(a.keys * stretch, b.keys * stretch)
        _, in_costs = product_and_distance(a.trend, b.trend)
        apart = np.sqrt(5 * (in_keys / _KEY_LENGTH**2 + in_costs / _COST_LENGTH**2))
        fading, trend = np.exp(-apart), np.exp(-in_costs / (2 * _TREND_LENGTH**2))
        smooth = (1 + apart + apart**2 / 3) * fading  # Matérn 5/2
        bulk, own = left(a.bulk) * b.bulk, left(a.trial) == b.trial
        parts = np.array([np.ones_like(linear), linear, bulk, trend, smooth, own])
        return parts, -5 / 6 / _KEY_LENGTH**2 * (1 + apart) * fading


def _gap(s: Matrix, t: Matrix) -> Matrix:
    """Half a random walk, and half a steady slope."""
    return np.asarray(np.minimum(s, t) / 2 + s * t / 4)
