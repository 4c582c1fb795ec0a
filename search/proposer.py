"""Chooses what to train next. It knows nothing of Ray or of the database.

The sampler works on a study in memory. That study also holds the draws that were turned down,
so the sampler learns the constraints, while the database holds only trials that were trained.
"""

import dataclasses
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import optuna
from optuna.trial import TrialState

from polynas.errors import ConfigError
from search.records import Record
from search.samplers import distributions_of, make_sampler
from search.space import Candidate, Space
from search.space.dimensions import Dimension, Point, Value, all_points
from search.space.goals import ACCURACY, Metrics
from search.space.survey import points_to_try

_SAMPLER_ATTEMPTS = 5  # then a random draw, since a sampler can insist on a point for ever
_RANDOM_ATTEMPTS = 300
_LARGEST_SPACE_TO_LIST = 50_000


class Proposal(NamedTuple):
    candidate: Candidate
    sampler_state: dict[str, int]  # what the sampler needs back after a restart


class Proposer:
    def __init__(self, space: Space, records: Sequence[Record]) -> None:
        self._space = space
        self._distributions = distributions_of(space)
        # A new seed for each launch, or a continued search would replay its first draws.
        self._rng = random.Random(f"{space.settings.seed}/{len(records)}")
        sampler = make_sampler(space.settings.sampler, self._rng.getrandbits(32))
        self._study = optuna.create_study(directions=space.goals.directions, sampler=sampler)
        self._asked: dict[str, optuna.Trial] = {}
        known = (*space.baselines, *(record.candidate for record in records))
        self._seen = {candidate.config.identity for candidate in known}
        self._feasible = [each.candidate.point for each in records if not each.is_baseline]
        self._lowest_accuracy = 1.0
        self._is_grid = space.settings.sampler == "grid"
        self._unvisited: Iterator[Point] | None = None
        if self._is_grid:
            self._unvisited = all_points(space.template)
        for record in records:
            if record.status != "running":
                self.observe(record)

    @property
    def lists_every_point(self) -> bool:
        """Whether running out of proposals proves that nothing is left."""
        return self._is_grid or self._space.size <= _LARGEST_SPACE_TO_LIST

    def propose(self) -> Proposal | None:
        """A feasible candidate unlike any so far, or None if none can be found."""
        for _ in range(0 if self._is_grid else _SAMPLER_ATTEMPTS):
            if proposal := self._ask():
                return proposal
        for point in self._fallback_points():
            candidate = self._new_candidate(point)
            if candidate is not None and self._space.objection(candidate) is None:
                return self._accept(candidate, {})
        return None

    def observe(self, record: Record) -> None:
        """Teach the sampler how a trial ended."""
        if record.is_baseline:
            return
        if record.accuracy is not None:
            self._lowest_accuracy = min(self._lowest_accuracy, record.accuracy)
        point = record.candidate.point
        trial = self._asked.pop(record.candidate.config.identity, None)
        if trial is None:
            self._study.add_trial(
                optuna.create_trial(
                    state=TrialState.RUNNING,
                    params=dict(point),
                    distributions={name: self._distributions[name] for name in point},
                    system_attrs=dict(record.sampler_state),
                )
            )
            trial = optuna.Trial(self._study, self._study.get_trials(deepcopy=False)[-1]._trial_id)
        self._tell(trial, record.metrics)

    def _ask(self) -> Proposal | None:
        trial = self._study.ask()

        def suggest(dimension: Dimension) -> Value:
            value: Value = trial._suggest(dimension.name, self._distributions[dimension.name])
            return value

        candidate = self._new_candidate(self._space.pick(suggest))
        if candidate is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return None
        if self._space.objection(candidate) is not None:
            self._tell(trial, dataclasses.asdict(candidate.costs))
            return None
        self._asked[candidate.config.identity] = trial
        attributes = self._study.get_trials(deepcopy=False)[trial.number].system_attrs
        return self._accept(candidate, {k: v for k, v in attributes.items() if "generation" in k})

    def _tell(self, trial: optuna.Trial, metrics: Metrics) -> None:
        # What has no accuracy counts as the worst so far: a zero would flatten a GP's scale.
        stand_in = self._lowest_accuracy if self._lowest_accuracy < 1 else 0.0
        filled = {**metrics, ACCURACY: metrics.get(ACCURACY) or stand_in}
        goals = self._space.goals
        values = [filled[name] for name in goals.objectives]
        if any(filled[name] is None for name in (*goals.objectives, *goals.constraints)):
            self._study.tell(trial, state=TrialState.FAIL)
            return
        for name, excess in goals.excesses(filled).items():
            trial.set_constraint(name, excess)
        self._study.tell(trial, [value or 0.0 for value in values])

    def _new_candidate(self, point: Point) -> Candidate | None:
        try:
            is_new = self._space.config_at(point).identity not in self._seen
            return self._space.candidate_at(point) if is_new else None
        except ConfigError:
            return None

    def _accept(self, candidate: Candidate, sampler_state: dict[str, int]) -> Proposal:
        self._seen.add(candidate.config.identity)
        self._feasible.append(candidate.point)
        return Proposal(candidate, sampler_state)

    def _fallback_points(self) -> Iterator[Point]:
        if self.lists_every_point:
            if self._unvisited is None:
                self._unvisited = points_to_try(self._space, _LARGEST_SPACE_TO_LIST, self._rng)
            return self._unvisited
        # Where little of a space is feasible, the neighbours of what is are the best bet.
        fresh = points_to_try(self._space, _RANDOM_ATTEMPTS, self._rng)
        anchors = self._feasible or [self._space.lowest_point()]
        near = (self._neighbour(self._rng.choice(anchors)) for _ in range(_RANDOM_ATTEMPTS))
        return itertools.chain(itertools.islice(fresh, 20), near, fresh, anchors[:1])

    def _neighbour(self, anchor: Point) -> Point:
        redrawn = self._rng.sample(list(anchor), self._rng.randint(1, min(3, len(anchor))))
        kept = {name: value for name, value in anchor.items() if name not in redrawn}
        return self._space.pick(lambda each: kept.get(each.name, each.sample(self._rng)))
