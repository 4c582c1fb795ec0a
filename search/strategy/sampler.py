"""The cost-aware sampler: costs are computed, and only accuracy is learned."""

import random
import time
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial
from threadpoolctl import ThreadpoolController

from search.space.dimensions import Point
from search.space.distributions import distributions_of
from search.strategy.beliefs import Beliefs, Hearsay, Observation
from search.strategy.catalogue import Appraiser, Catalogue, Entry
from search.strategy.curves import Curve
from search.strategy.encoding import Encoder

CURVE = "curve"  # the user attribute in which each trial has its `Curve`

_OPENING_COSTS = (0.1, 0.5, 0.3, 0.1)  # from 0 for the cheapest to 1 for the dearest
_PULL_OF_COST = 3  # against 2 for being unlike earlier trials, and 2 for a warm start's rating
_FIRST_COSTED = 40
_TYPICAL = 400  # random points that stand for the space as a whole
_FRESH = 150
_FRESH_WHEN_STALLED = 30  # few, or the best of them is a near copy of the front again
_MUTATIONS = 350
_COSTED = 16  # for each suggestion; tracing a network takes tens of milliseconds
_SECONDS = 1.0  # of CPU time for a suggestion; fewer are costed rather than take longer
_SHORTLIST = 200  # costed points that stay in the running


class CostAwareSampler(BaseSampler):
    """Picks the candidate with the largest expected hypervolume gain for its training time.

    Hundreds of fresh draws and mutations of the front are screened with guessed costs. The most
    promising are costed exactly, and only such a candidate is ever picked.
    """

    def __init__(
        self,
        template: Any,
        appraise: Appraiser,
        seed: int,
        earlier: Sequence[tuple[Point, Curve]] = (),
    ) -> None:
        self.taken: set[Hashable] = set()
        """Identities never to suggest. Suggestions are added to it."""
        self.outsiders: list[Curve] = []
        """Trials, such as baselines, that are on the front but are no points of the space."""
        self._distributions = distributions_of(template)
        self._rng = random.Random(seed)
        self._encoder = Encoder(template)
        self._catalogue = Catalogue(self._encoder, appraise)
        self._threads = ThreadpoolController()
        self._hearsay = Hearsay(self._encoder, earlier) if earlier and self._distributions else None
        self._beliefs: Beliefs | None = None
        self._typical = self._encoder.encode(self._fresh(_TYPICAL))
        self._shortlist: list[Entry] = []
        self._observed: dict[int, Observation] = {}
        self._deadline = 0.0

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        self._deadline = time.thread_time() + _SECONDS
        # The matrices are small, and the other cores are training.
        with self._threads.limit(limits=1):
            chosen = self._choose(self._observations(study))
        if chosen is None:
            return {}
        self.taken.add(chosen.appraisal.identity)
        return chosen.point

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Reached only when no new feasible candidate was found."""
        [dimension] = [each for each in self._encoder.dimensions if each.name == param_name]
        return dimension.sample(self._rng)

    def _observations(self, study: Study) -> list[Observation]:
        for trial in study.get_trials(deepcopy=False):
            if (curve := trial.user_attrs.get(CURVE)) is None:
                continue
            known = self._observed.get(trial.number)
            if known is None:
                self._catalogue.widen(curve.costs)
            row = known.row if known else self._encoder.encode([trial.params])[0]
            self._observed[trial.number] = Observation(trial.params, row, curve)
        return list(self._observed.values())

    def _choose(self, trials: list[Observation]) -> Entry | None:
        if not self._catalogue.entries:
            # A continued search has its trials' costs already, and fresh ones take seconds.
            known = [each.point for each in trials[:_FIRST_COSTED]]
            self._shortlist = self._catalogue.add(known + self._fresh(_FIRST_COSTED - len(known)))
        measured = sum(
            bool(each.curve.progress) and each.curve.state != "broken" for each in trials
        )
        if measured < len(_OPENING_COSTS) or not self._catalogue.entries:
            return self._opening(trials)
        costs, excess = self._catalogue.guess(self._typical)
        is_feasible = excess <= max(0, np.quantile(excess, 0.1))
        if self._beliefs is None:
            self._beliefs = Beliefs(self._encoder, self._catalogue, costs.shape[1], self._hearsay)
        typical = (self._typical[is_feasible], costs[is_feasible])
        self._beliefs.update(trials, self.outsiders, typical)
        if self._beliefs.is_stalled and len(trials) % 2:
            # Mutations only climb the hill that the front is on. Look elsewhere, every other time.
            elsewhere = self._screened(self._beliefs, self._fresh(_FRESH_WHEN_STALLED))
            if ranked := self._ranked(self._beliefs, elsewhere):
                return ranked[0]
        points = self._mutations(self._beliefs) + self._fresh(_FRESH)
        candidates = self._shortlist + self._screened(self._beliefs, points)
        self._shortlist = self._ranked(self._beliefs, candidates)[:_SHORTLIST]
        return next(iter(self._shortlist), None)

    def _ranked(self, beliefs: Beliefs, entries: list[Entry]) -> list[Entry]:
        candidates = self._available(entries)
        if not candidates:
            return []
        order = np.argsort(-beliefs.promise(*_rows_and_costs(candidates)), kind="stable")
        return [candidates[index] for index in order]

    def _opening(self, trials: list[Observation]) -> Entry | None:
        """Before there is anything to learn from, try unlike points at a few costs."""
        candidates = self._available(self._shortlist)
        if len(candidates) < _COSTED:
            self._shortlist = candidates = self._available(
                candidates + self._catalogue.add(self._fresh(_COSTED))
            )
        if not candidates:
            return None
        rows, costs = _rows_and_costs(candidates)
        target = _OPENING_COSTS[len(trials) % len(_OPENING_COSTS)]
        size = self._catalogue.normalised(costs).sum(axis=1) / max(costs.shape[1], 1)
        merit = -_PULL_OF_COST * np.abs(size - target)
        if self._hearsay is not None:
            merit = merit / 2 + 2 * self._hearsay(rows)
        if trials:
            tried = np.array([each.row for each in trials])
            distance = np.linalg.norm(rows[:, None] - tried, axis=2).min(axis=1)
            merit += 2 * distance / (distance.max() or 1)
        return candidates[int(merit.argmax())]

    def _mutations(self, beliefs: Beliefs) -> list[Point]:
        # The shortlist's best are parents too, so that suggestions climb between trials.
        parents = beliefs.parents + [entry.point for entry in self._shortlist[:10]]
        drawn = (self._rng.choice(parents) for _ in range(_MUTATIONS))
        return [self._encoder.mutated(parent, self._rng) for parent in drawn]

    def _screened(self, beliefs: Beliefs, points: list[Point]) -> list[Entry]:
        """Cost exactly those of `points` that promise most with guessed costs."""
        points = self._catalogue.unknown(points)
        if not points:
            return []
        rows = self._encoder.encode(points)
        costs, excess = self._catalogue.guess(rows)
        order = np.lexsort((-beliefs.promise(rows, costs), np.maximum(excess, 0)))
        return self._catalogue.add((points[index] for index in order[:_COSTED]), self._deadline)

    def _fresh(self, count: int) -> list[Point]:
        return [self._encoder.fresh(self._rng) for _ in range(count)]

    def _available(self, entries: list[Entry]) -> list[Entry]:
        feasible = (each for each in entries if each.appraisal.excess <= 0)
        return [each for each in feasible if each.appraisal.identity not in self.taken]


def _rows_and_costs(entries: Sequence[Entry]) -> tuple[Any, Any]:
    return np.array([each.row for each in entries]), np.array([x.appraisal.costs for x in entries])
