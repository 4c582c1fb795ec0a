"""All that the trials so far suggest about a candidate, as one number: its promise."""

from collections.abc import Sequence
from typing import NamedTuple

import moocore
import numpy as np
from sklearn.linear_model import Ridge

from search.space.dimensions import Point
from search.strategy.catalogue import Catalogue
from search.strategy.curves import Curve, Forecaster
from search.strategy.encoding import Encoder, Matrix
from search.strategy.gain import Hypervolume
from search.strategy.surrogate import Surrogate

_ROWS = 400  # of trials in the Gaussian process, whose time grows with their cube
_WEIGHT_OF_TIME = 0.5  # 1 would spend a whole search on the networks that train fastest
_PARENTS = 30
_STALL = 3  # trials in a row that missed the front
_FATIGUE = 0.3  # for each trial of about the same cost that missed the front
_SAME_COST = 0.1  # of the range of costs


class Observation(NamedTuple):
    point: Point
    row: Matrix
    curve: Curve


class Beliefs:
    def __init__(
        self, encoder: Encoder, catalogue: Catalogue, costs: int, hearsay: "Hearsay | None"
    ) -> None:
        self._catalogue = catalogue
        self._hearsay = hearsay
        self._surrogate = Surrogate(encoder.column_keys, costs + (hearsay is not None))
        self._hypervolume = Hypervolume(costs)
        self._timer: Ridge | None = None
        self._best: Matrix = np.empty(0)  # the score to beat within each budget
        self._missed: Matrix = np.empty((0, costs))  # the costs of trials off the front
        self.parents: list[Point] = []
        self.is_stalled = False

    def update(
        self, trials: Sequence[Observation], outsiders: Sequence[Curve], typical: Sequence[Matrix]
    ) -> None:
        """`outsiders` hold places on the front but are no points of the space.

        `typical` is the rows and costs of a random sample of the space.
        """
        forecast = Forecaster([*outsiders, *(each.curve for each in trials)])
        x = self._inputs([each.row for each in trials], [each.curve.costs for each in trials])
        costs = self._catalogue.normalised([each.curve.costs for each in trials])
        states = np.array([each.curve.state for each in trials])
        mean, spread = _targets([each.curve for each in trials], forecast)

        measured = np.flatnonzero(np.isfinite(mean))
        ranks = _pareto_ranks(costs[measured], mean[measured])
        best_first = measured[np.lexsort((-mean[measured], ranks))]
        self.parents = [trials[index].point for index in best_first[:_PARENTS]]
        self._missed = costs[measured[ranks > ranks.min()]]
        latest = ranks[states[measured] != "running"][-_STALL:]
        self.is_stalled = len(latest) == _STALL and bool((latest > ranks.min()).all())
        rows = _thinned(best_first)
        self._surrogate.tune(x[rows], mean[rows], spread[rows], len(measured))
        self._surrogate.fit(x[rows], mean[rows], spread[rows])

        if (in_flight := np.flatnonzero(states == "running")).size:
            # Believing that they end as predicted sends the next trial somewhere else.
            mean[in_flight], spread[in_flight] = self._surrogate.predict(x[in_flight])[0], 0
            rows = np.union1d(rows, in_flight)
            self._surrogate.fit(x[rows], mean[rows], spread[rows])

        on_course = np.isin(states, ("complete", "running"))
        finished = [each for each in outsiders if each.state == "complete"]
        floor = np.median(self._surrogate.predict(self._inputs(*typical))[0])
        self._best = self._hypervolume.best_within_budgets(
            np.vstack([costs[on_course], self._catalogue.normalised([c.costs for c in finished])]),
            np.append(mean[on_course], [each.scores[-1] for each in finished]),
            float(floor),
        )
        timed = [index for index, each in enumerate(trials) if each.curve.full_seconds]
        seconds = np.log([trials[index].curve.full_seconds or 1 for index in timed])
        self._timer = Ridge(0.3).fit(x[timed], seconds) if timed and np.ptp(seconds) else None

    def promise(self, rows: Matrix, costs: Matrix) -> Matrix:
        """The expected gain in hypervolume, discounted by the expected time to train."""
        x = self._inputs(rows, costs)
        mean, spread = self._surrogate.predict(x)
        normalised = self._catalogue.normalised(costs)
        gain = self._hypervolume.expected_gain(normalised, mean, spread, self._best)
        # Where trial after trial has disappointed, the model overrates what is left to find.
        distances = ((normalised[:, None] - self._missed) ** 2).sum(axis=2)
        gain /= 1 + _FATIGUE * np.exp(-distances / _SAME_COST**2).sum(axis=1)
        if self._timer is None:
            return gain
        return np.asarray(gain * np.exp(-_WEIGHT_OF_TIME * self._timer.predict(x)))

    def _inputs(
        self, rows: Sequence[Matrix] | Matrix, costs: Sequence[Sequence[float]] | Matrix
    ) -> Matrix:
        heard = [] if self._hearsay is None else [self._hearsay(np.array(rows))[:, None]]
        return np.hstack([rows, self._catalogue.normalised(costs), *heard])


class Hearsay:
    """How an earlier search would rate a point, from about 0 to 1.

    It is one more input to the model, which learns how far to trust it. Its accuracies are never
    taken for this search's.
    """

    def __init__(self, encoder: Encoder, earlier: Sequence[tuple[Point, Curve]]) -> None:
        curves = [curve for _, curve in earlier]
        mean, spread = _targets(curves, Forecaster(curves))
        rows = _thinned(np.argsort(-mean)[: np.isfinite(mean).sum()])
        x = encoder.encode([earlier[index][0] for index in rows])
        self._low, self._span = mean[rows].min(), np.ptp(mean[rows]) or 1.0
        self._surrogate = Surrogate(encoder.column_keys, 0)
        self._surrogate.tune(x, mean[rows], spread[rows], len(rows))
        self._surrogate.fit(x, mean[rows], spread[rows])

    def __call__(self, rows: Matrix) -> Matrix:
        return np.asarray((self._surrogate.predict(rows)[0] - self._low) / self._span)


def _targets(curves: Sequence[Curve], forecast: Forecaster) -> tuple[Matrix, Matrix]:
    """Each curve's final score and its uncertainty. NaN where nothing is known yet."""
    unknown = (np.nan, 0.0)
    known = [forecast(c) if c.progress and c.state != "broken" else unknown for c in curves]
    mean, spread = np.array(known).T
    # A few disasters would otherwise set the scale, and hide the differences among the good.
    median = np.nanmedian(mean)
    knee = np.nanmax(mean) - median or 1.0
    shortfall = np.maximum(median - mean, 0)
    mean = mean + shortfall - knee * np.log1p(shortfall / knee)
    mean[[each.state == "broken" for each in curves]] = np.nanmin(mean) - knee / 2
    return mean, spread


def _pareto_ranks(costs: Matrix, scores: Matrix) -> Matrix:
    # moocore wants two objectives or more, and repeating one changes nothing.
    points = np.c_[costs, -scores] if costs.size else np.c_[-scores, -scores]
    return np.asarray(moocore.pareto_rank(points))


def _thinned(best_first: np.ndarray) -> np.ndarray:
    """The best half of the rows that there is room for, and an even sample of the rest."""
    if len(best_first) <= _ROWS:
        return best_first
    best, rest = np.split(best_first, [_ROWS // 2])
    return np.append(best, rest[np.linspace(0, len(rest) - 1, _ROWS // 2).astype(int)])
