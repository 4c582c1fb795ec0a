"""The promise of a new draw or a paused trial: what it may add to the front, for its time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from search.space.dimensions import Point
from search.strategy.cost_cache import CostCache, LinearFit
from search.strategy.curves import Budget, Curve
from search.strategy.encoding import Encoder, Matrix
from search.strategy.gain import Hypervolume
from search.strategy.kernel import Sites
from search.strategy.readings import Readings, pareto_ranks
from search.strategy.surrogate import Forecast, Surrogate
from search.strategy.warm_start import WarmStart

_WEIGHT_OF_SPEED = 0.5  # 1 would spend a whole search on the networks that train fastest
_PARENTS = 12
_FATIGUE = 0.13  # for each trial of about the same cost that missed the front
_SAME_COST = 0.1  # of the range of costs
_SLACK = 0.4  # of a training for each worker, kept back for the end
# What the next reading may show, in spreads from the best down, and the chance of each.
_SURPRISES = np.array([2.3, 1.45, 0.7, 0, -1])
_CHANCES = np.diff([0, *ndtr([-1.9, -1.05, -0.35, 0.35]), 1])


class Observation(NamedTuple):
    number: int
    point: Point
    row: Matrix
    curve: Curve


class Prospect(NamedTuple):
    """Of a paused trial."""

    promise: float
    chance: float  # of ending on the front
    spread: float  # of its predicted final score
    trial: Observation


class Acquisition:
    def __init__(self, encoder: Encoder, costs: CostCache, warm_start: WarmStart | None) -> None:
        self._encoder, self._costs, self._warm_start = encoder, costs, warm_start
        unordered = np.flatnonzero(encoder.is_unordered)
        self._surrogate = Surrogate(np.append(encoder.column_keys, unordered))

    def update(
        self, trials: list[Observation], outsiders: list[Curve], typical: Sequence[Matrix]
    ) -> None:
        """`outsiders` hold places on the front but are no points of the space.

        `typical` is the rows and costs of a random sample of the space.
        """
        self._trials, curves = trials, [each.curve for each in trials]
        rows, costs = np.array([x.row for x in trials]), np.array([x.costs for x in curves])
        self._sites = self._sites_of(rows, costs)._replace(trial=np.arange(len(trials)))
        self._unit_costs = unit = self._costs.normalised(costs)
        self._hypervolume = Hypervolume(unit.shape[1])
        (readings := Readings(curves, unit)).teach(self._surrogate, self._sites)
        self._floor = float(np.median(self._surrogate.mean(self._sites_of(*typical))))
        scores = self._surrogate.mean(self._sites)
        states = np.array([each.state for each in curves])
        progress = np.array([max(each.progress, default=0) for each in curves])
        if (is_unread := (states == "running") & (progress == 0)).any():
            self._surrogate.believe(self._sites.take(is_unread))

        ranks = pareto_ranks(unit, scores)
        self.parents = [trials[each].point for each in np.lexsort((-scores, ranks))[:_PARENTS]]
        self._missed = unit[ranks > 0], np.sqrt(progress[ranks > 0])
        others = [each for each in outsiders if each.state == "complete"]
        other_costs = self._costs.normalised([each.costs for each in others])
        other_scores = readings.squashed(np.array([each.scores[-1] for each in others]))

        def front_of(members: NDArray[np.bool_]) -> tuple[Matrix, Matrix]:
            return np.vstack([unit[members], other_costs]), np.append(scores[members], other_scores)

        # A draw must beat the paused trials too. Those must beat only what is on its way.
        self._is_hopeful = np.isin(states, ("complete", "running", "paused"))
        self._hoped_front = front_of(self._is_hopeful)
        self._firm_front = front_of(np.isin(states, ("complete", "running")) & ~is_unread)
        timed = [n for n, each in enumerate(curves) if each.full_seconds]
        seconds = np.log([curves[n].full_seconds or 1 for n in timed])
        self._timer = (
            LinearFit(_timing_inputs(self._sites.take(timed)), seconds, 0.3) if timed else None
        )

    def of_draws(self, rows: Matrix, costs: Matrix, budget: Budget) -> Matrix:
        """Zero for one that could not be finished in time."""
        rungs = next((x.curve.rungs for x in reversed(self._trials) if x.curve.rungs), ())
        sites = self._sites_of(rows, costs).at(first := min(rungs, default=1))
        unit = self._costs.normalised(costs)
        forecast = self._surrogate.forecast(sites)
        promise = self._gain_for_work(forecast, unit, self._hoped_front, first, 1 - first)
        # Where trial after trial has disappointed, the model overrates what is left to find.
        missed, weights = self._missed
        nearness = np.exp(-((unit[:, None] - missed) ** 2).sum(axis=2) / _SAME_COST**2)
        promise /= 1 + _FATIGUE * nearness @ weights
        seconds = np.exp(self._timer(_timing_inputs(sites))) if self._timer else np.ones(len(rows))
        fits = seconds <= (budget.seconds + 1e-6 if rungs else math.inf)
        return np.asarray((promise / seconds**_WEIGHT_OF_SPEED + 1e-300) * fits)

    def of_paused(self) -> list[Prospect]:
        """The most promising first."""
        paused = [
            n for n, x in enumerate(self._trials) if x.curve.state == "paused" and x.curve.progress
        ]
        if not paused:
            return []
        trials, unit = [self._trials[n] for n in paused], self._unit_costs[paused]
        now, then = np.array([(x.curve.progress[-1], x.curve.next_rung) for x in trials]).T
        forecast = self._surrogate.forecast(self._sites.take(paused).at(then))
        promise = self._gain_for_work(forecast, unit, self._firm_front, then - now, 1 - then)
        promise /= np.array([x.curve.full_seconds or 1 for x in trials]) ** _WEIGHT_OF_SPEED
        costs, scores = self._firm_front
        is_rival = (costs <= unit[:, None]).all(axis=2)
        to_beat = np.where(is_rival, scores, -np.inf).max(axis=1, initial=-np.inf)
        spread = np.hypot(forecast.resolved, forecast.remaining)
        chance = ndtr((forecast.mean - to_beat) / spread)
        # One that is ahead of all its rivals so far has a fair chance, whatever the model expects.
        rivals = [
            each.curve for each in self._trials if each.curve.state in ("complete", "running")
        ]
        chance = np.maximum(chance, [0.5 * each.curve.leads(rivals) for each in trials])
        return sorted(map(Prospect, promise, chance, spread, trials), key=lambda x: -x.promise)

    def spare_share(self, budget: Budget) -> float:
        """Of the time that is left, after finishing the trials that are expected on the front."""
        hopeful = [self._trials[n].curve for n in np.flatnonzero(self._is_hopeful)]
        holders = self._hypervolume.holders(*self._hoped_front, self._floor)
        needed = sum(hopeful[n].seconds_left for n in holders if n < len(hopeful))
        usual = np.median([x.curve.full_seconds or 0 for x in self._trials if x.curve.progress])
        return float(
            max(1 - (needed / budget.workers + _SLACK * usual) / max(budget.seconds, 1e-9), 0)
        )

    def _gain_for_work(
        self,
        forecast: Forecast,
        costs: Matrix,
        front: tuple[Matrix, Matrix],
        to_rung: Matrix | float,
        rest: Matrix | float,
    ) -> Matrix:
        """A Gittins index: after the next rung, it goes on only if the reading makes that pay."""
        has_rung = forecast.resolved.any()
        surprises, chances = (_SURPRISES, _CHANCES) if has_rung else (np.zeros(1), np.ones(1))
        best = self._hypervolume.best_within_budgets(*front, self._floor)
        means = forecast.mean + np.outer(surprises, forecast.resolved)
        gains = self._hypervolume.expected_gain(costs, means, forecast.remaining, best)
        work = to_rung + np.cumsum(chances)[:, None] * rest
        return np.asarray((np.cumsum(chances[:, None] * gains, axis=0) / work).max(axis=0))

    def _sites_of(self, rows: Matrix, costs: Matrix) -> Sites:
        # Options that cost alike tend to do alike, so half of an unordered key is its cost.
        leanings, is_unordered = self._costs.leanings(rows), self._encoder.is_unordered
        halved = np.where(is_unordered[self._encoder.column_keys], math.sqrt(0.5), 1)
        keys = np.hstack([rows * halved, leanings[:, is_unordered] * math.sqrt(0.5)])
        rating = [] if self._warm_start is None else [self._warm_start(rows)[:, None]]
        trend = np.hstack([self._costs.normalised(costs), *rating])
        bulk = leanings.sum(axis=1) / math.sqrt(max(leanings.shape[1], 1))
        return Sites(keys, trend, bulk, np.full(len(rows), -1), np.zeros(len(rows)))


def _timing_inputs(sites: Sites) -> Matrix:
    return np.hstack([sites.keys, sites.trend])
