"""The cost-aware sampler: costs are computed, and only accuracy is learned."""

import functools
import random
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial
from threadpoolctl import ThreadpoolController

from search.space.dimensions import Point
from search.space.distributions import distributions_of
from search.strategy.acquisition import Acquisition, Observation, Prospect
from search.strategy.cost_cache import Appraiser, CostCache, Entry
from search.strategy.curves import Budget, Curve
from search.strategy.encoding import Encoder, Matrix
from search.strategy.warm_start import WarmStart

_OPENING_TRIALS, _OPENING_RESULTS = 7, 3
# From 0 for the cheapest to 1 for the dearest. Among the cheapest networks many learn nothing.
_OPENING_COST = 0.8
_PULL_OF_COST, _PULL_OF_DISTANCE, _PULL_OF_NOVELTY, _PULL_OF_WARM_START = 3, 2, 4, 6
_REPEAT = 0.3  # of a value's novelty is left after each trial that had it
_FIRST_COSTED = 40
_TYPICAL = 200  # random points that stand for the space as a whole
_FRESH, _MUTATIONS = 100, 250
_COSTED = 16  # for each suggestion; tracing a network takes tens of milliseconds
# CPU time for a suggestion, as a share of a trial's and within limits. Fewer are costed to keep it.
_SHARE_OF_A_TRIAL, _SECONDS = 0.05, (0.25, 1.0)
_SHORTLIST = 100  # costed points that stay in the running
_WORTH_OF_LEARNING = 5  # a draw also teaches the model, and an early finisher is often overtaken
_AUDIT_EVERY = 4  # choices. An audit promotes the trial whose end is least certain.
# Audits pay late, so they wait for this many full trainings, and need this share of time to spare.
_TRAININGS_TO_AUDIT, _SPARE_TO_AUDIT = 8, 0.5
_LAST_CHANCE = 0.3  # of reaching the front, that a trial needs where no draw competes with it


class Move(Enum):
    DRAW = auto()
    WAIT = auto()  # nothing is worth starting, as things stand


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
        self.prospects: list[Prospect] = []
        """Of the paused trials, as `choose` last saw them. The most promising first."""
        self._distributions = distributions_of(template)
        self._rng = random.Random(seed)
        self._encoder = encoder = Encoder(template)
        self._costs = CostCache(encoder, appraise)
        self._threads = ThreadpoolController()
        self._warm_start = WarmStart(encoder, earlier) if earlier and self._distributions else None
        self._acquisition = Acquisition(encoder, self._costs, self._warm_start)
        self._typical = encoder.encode(self._fresh(_TYPICAL))
        self._trials: dict[int, Observation] = {}
        self._outsiders: dict[int, Curve] = {}
        self._shortlist: list[Entry] = []
        self._choices = 0

    def observe(self, number: int, point: Point | None, curve: Curve) -> None:
        """A trial with no `point`, such as a baseline, still holds its place on the front."""
        if point is None:
            self._outsiders[number] = curve
            return
        if (known := self._trials.get(number)) is None:
            self._costs.widen(curve.costs)
        row = known.row if known else self._encoder.encode([point])[0]
        self._trials[number] = Observation(number, point, row, curve)

    def choose(self, budget: Budget) -> int | Move:
        """The paused trial to promote, or else whether to draw. It prepares that draw."""
        # The matrices are small, and the other cores are training.
        with self._threads.limit(limits=1):
            return self._choose(budget, list(self._trials.values()))

    def surplus(self, kept: int, chosen: object) -> list[int]:
        """The paused trials beyond `kept`. One place in every few is for an audit to come."""
        least_sure = sorted(self.prospects, key=lambda each: -each.spread)[: kept // _AUDIT_EVERY]
        ranked = dict.fromkeys(each.trial.number for each in least_sure + self.prospects)
        return [each for each in ranked if each != chosen][kept:]

    def is_hopeless(self, number: int) -> bool:
        """Whether a running trial has too little chance of the front to go on."""
        own = self._trials[number]
        trials = self._trials | {number: own._replace(curve=replace(own.curve, state="paused"))}
        with self._threads.limit(limits=1):
            prospects = self._acquisition.of_paused() if self._learn([*trials.values()]) else []
        return any(x.trial.number == number and x.chance < _LAST_CHANCE for x in prospects)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        for best in self._available(self._shortlist):
            self.taken.add(best.appraisal.identity)
            return best.point
        return {}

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

    def _choose(self, budget: Budget, trials: list[Observation]) -> int | Move:
        started, read = time.thread_time(), self._learn(trials)
        if not self._costs.entries:
            return Move.DRAW if budget.may_draw else Move.WAIT
        self.prospects = self._acquisition.of_paused() if read else []
        usual = np.median([each.seconds for each in read]) if read else 0
        deadline = started + np.clip(_SHARE_OF_A_TRIAL * usual, *_SECONDS)
        is_pressed = any(x.state == "paused" and 2 * x.seconds_left > budget.seconds for x in read)
        is_opening = len(read) < _OPENING_RESULTS or len(trials) < _OPENING_TRIALS
        if budget.may_draw and is_opening and not is_pressed:
            self._screen(self._fresh(_MUTATIONS), self._opening_merit, deadline)
            return Move.DRAW
        if not read:
            return Move.WAIT

        self._choices += 1
        spare = self._acquisition.spare_share(budget) if budget.may_draw else 0
        is_due = self._choices % _AUDIT_EVERY == 0 and spare > _SPARE_TO_AUDIT
        in_time = [x for x in self.prospects if x.trial.curve.seconds_left <= budget.seconds + 1e-6]
        if is_due and in_time and sum(x.progress[-1] for x in read) > _TRAININGS_TO_AUDIT:
            # Only what goes on can show the model that it has misjudged a kind of network.
            return max(in_time, key=lambda each: each.spread).trial.number
        of_draw = self._rank_draws(budget, deadline) if budget.may_draw else 0.0
        if budget.may_draw and not self._shortlist:
            return Move.DRAW  # to learn whether the space is exhausted
        # If nothing can be finished, a larger budget will at least find something under way.
        pool = in_time if in_time or any(x.state == "complete" for x in read) else self.prospects
        best = next((x for x in pool if budget.may_draw or x.chance >= _LAST_CHANCE), None)
        if best is None:
            return Move.DRAW if of_draw else Move.WAIT
        of_draw *= _WORTH_OF_LEARNING * spare
        return Move.DRAW if of_draw > best.promise else best.trial.number

    def _learn(self, trials: list[Observation]) -> list[Curve]:
        """Return the curves that there were to learn from."""
        if not self._costs.entries:
            # A continued search has its trials' costs already, and fresh ones take seconds.
            known = [each.point for each in trials[:_FIRST_COSTED]]
            self._shortlist = self._costs.add(known + self._fresh(_FIRST_COSTED - len(known)))
        if not self._costs.entries:
            return []
        self._costs.refit()
        if read := [x.curve for x in trials if x.curve.progress and x.curve.state != "broken"]:
            costs, excess = self._costs.guess(self._typical)
            is_feasible = excess <= max(0, np.quantile(excess, 0.1))
            typical = (self._typical[is_feasible], costs[is_feasible])
            self._acquisition.update(trials, list(self._outsiders.values()), typical)
        return read

    def _rank_draws(self, budget: Budget, deadline: float) -> float:
        # The shortlist's best are parents too, so that suggestions climb between trials.
        parents = self._acquisition.parents + [entry.point for entry in self._shortlist[:10]]
        drawn = self._rng.choices(parents, k=_MUTATIONS)
        points = [self._encoder.mutated(parent, self._rng) for parent in drawn]
        promise = functools.partial(self._acquisition.of_draws, budget=budget)
        return self._screen(points + self._fresh(_FRESH), promise, deadline)

    def _screen(
        self, points: list[Point], merit: Callable[[Matrix, Matrix], Matrix], deadline: float
    ) -> float:
        """Add the best of `points` to the shortlist, and sort it. Return the merit of its first."""
        if points := self._costs.unknown(points):
            costs, excess = self._costs.guess(rows := self._encoder.encode(points))
            order = np.lexsort((-merit(rows, costs), np.maximum(excess, 0)))
            self._shortlist += self._costs.add((points[x] for x in order[:_COSTED]), deadline)
        self._shortlist = entries = self._available(self._shortlist)
        if not entries:
            return 0
        merits = merit(
            np.array([x.row for x in entries]), np.array([x.appraisal.costs for x in entries])
        )
        self._shortlist = [entries[x] for x in np.argsort(-merits, kind="stable")[:_SHORTLIST]]
        return float(merits.max())

    def _opening_merit(self, rows: Matrix, costs: Matrix) -> Matrix:
        """Before there is anything to learn from, try every option, and unlike points."""
        size = self._costs.normalised(costs).sum(axis=1) / max(costs.shape[1], 1)
        merit = -_PULL_OF_COST * np.abs(size - _OPENING_COST)
        if self._warm_start is not None:
            merit += _PULL_OF_WARM_START * self._warm_start(rows)
        if self._trials and self._distributions:
            tried = np.array([each.row for each in self._trials.values()])
            apart = self._encoder.distances(rows, tried)
            merit += _PULL_OF_DISTANCE * apart.mean(axis=2).min(axis=1)
            merit += _PULL_OF_NOVELTY * (_REPEAT ** (apart < 0.1).sum(axis=1)).mean(axis=1)
        return np.asarray(merit)

    def _fresh(self, count: int) -> list[Point]:
        return [self._encoder.fresh(self._rng) for _ in range(count)]

    def _available(self, entries: list[Entry]) -> list[Entry]:
        feasible = (each for each in entries if each.appraisal.excess <= 0)
        return [each for each in feasible if each.appraisal.identity not in self.taken]
