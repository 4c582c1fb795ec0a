"""Chooses what to train next. It knows nothing of Ray or of the database.

The sampler works on a study in memory. That study also holds the draws that were turned down,
so the sampler learns the constraints, while the database holds only trials that were trained.
"""

import itertools
import math
import random
from collections.abc import Collection, Iterator, Sequence

import optuna
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from polynas.errors import ConfigError
from search.scheduling.scheduler import Proposal, Work
from search.space.candidate import Candidate
from search.space.dimensions import Point, all_points
from search.space.distributions import distributions_of
from search.space.goals import SCORES, Metrics
from search.space.greedy import greedy_points
from search.space.matching import nearest_point
from search.space.space import Space
from search.space.survey import points_to_try
from search.strategy.cost_cache import Appraisal
from search.strategy.curves import Budget, Curve
from search.strategy.encoding import Encoder
from search.strategy.sampler import CostAwareSampler, Move
from search.study.optuna_internals import add_trial, suggest
from search.study.records import Record, log_costs

_SAMPLER_ATTEMPTS = 5  # then a random draw, since a sampler can insist on a point for ever
_RANDOM_ATTEMPTS = 300
_LARGEST_SPACE_TO_LIST = 50_000
_POPULATION = 20  # Optuna's 50 would leave a search of the usual length with one or two generations


def make_optuna_sampler(name: str, seed: int) -> BaseSampler:
    if name == "nsga2":
        return NSGAIISampler(population_size=_POPULATION, seed=seed)
    sampler: BaseSampler = {"tpe": TPESampler, "gp": GPSampler}.get(name, RandomSampler)(seed=seed)
    return sampler


class Proposer:
    """Whichever sampler draws, ours decides which trials go on."""

    def __init__(
        self, space: Space, records: Collection[Record], earlier: Sequence[Record] = ()
    ) -> None:
        self._space, name = space, space.settings.sampler
        self._distributions = distributions_of(space.template)
        # A new seed for each launch, or a continued search would replay its first draws.
        self._rng = random.Random(f"{space.settings.seed}/{len(records)}")
        seed = self._rng.getrandbits(32)
        warm_start = [
            (nearest_point(space.template, x.candidate.config, x.candidate.searched), x.curve())
            for x in earlier
        ]
        self.ours = CostAwareSampler(space.template, self._appraise, seed, warm_start)
        self._seen = {each.config.identity for each in space.baselines}
        sampler = self.ours if name == "auto" else make_optuna_sampler(name, seed)
        self._study = optuna.create_study(directions=space.goals.directions, sampler=sampler)
        self._observed: dict[int, Curve] = {}
        self._open: dict[str, optuna.Trial] = {}
        self._told: set[int] = set()
        self._feasible: list[Point] = []
        self._lowest_accuracy = 1.0
        self._unvisited = {
            "grid": all_points(space.template),
            "greedy": greedy_points(space.template, self._first_cost),
        }.get(name)
        self._follows_list = self._unvisited is not None
        self.exhaustion: str | None = None

    @property
    def _lists_every_point(self) -> bool:
        """Whether running out of proposals proves that nothing is left."""
        return self._follows_list or self._space.size <= _LARGEST_SPACE_TO_LIST

    @property
    def _why_exhausted(self) -> str:
        if self._space.settings.sampler == "greedy":
            return "The greedy search has tried every module."
        if self._lists_every_point:
            return "The space is exhausted: every distinct feasible config has been tried."
        return "The space seems exhausted: hundreds of draws gave no new feasible config."

    def propose(self, budget: Budget) -> Work | None:
        self.ours.taken |= self._seen
        has_rungs = self._space.settings.promotes
        move = (
            self.ours.choose(budget) if has_rungs or self._study.sampler is self.ours else Move.DRAW
        )
        if move is not Move.DRAW:
            return None if move is Move.WAIT else move
        if (proposal := self._draw()) is None:
            self.exhaustion = self._why_exhausted
            return self.propose(budget._replace(may_draw=False)) if has_rungs else None
        return proposal

    def observe(self, record: Record, curve: Curve) -> None:
        if (before := self._observed.get(record.number)) is curve:
            return
        candidate, self._observed[record.number] = record.candidate, curve
        if before is None:
            self._space.remember(candidate)
            self._seen.add(candidate.config.identity)
        if self._space.objection(candidate) is not None:  # only a baseline can be infeasible
            return
        is_outsider = record.is_baseline and not candidate.point
        self.ours.observe(record.number, None if is_outsider else candidate.point, curve)
        # Optuna is told once. With promotion that is the first reading, which every trial has.
        first = curve.accuracies[0] if curve.rungs and curve.accuracies else None
        if not candidate.point or record.number in self._told:
            return
        trial = self._open.pop(candidate.key, None) or self._adopt(record)
        if record.is_unfinished and first is None:
            self._open[candidate.key] = trial
            return
        self._told.add(record.number)
        self._feasible.append(candidate.point)
        accuracy = record.score and (first or record.score)
        self._lowest_accuracy = min(self._lowest_accuracy, accuracy or 1)
        self._tell(trial, record.metrics | {record.lead: accuracy})

    def _draw(self) -> Proposal | None:
        """A feasible candidate unlike any so far."""
        for _ in range(0 if self._follows_list else _SAMPLER_ATTEMPTS):
            if proposal := self._ask():
                return proposal
        for point in self._fallback_points():
            candidate = self._new_candidate(point)
            if candidate is not None and self._space.objection(candidate) is None:
                return Proposal(self._space.completed(candidate), {})
        return None

    def _appraise(self, point: Point) -> Appraisal | None:
        try:
            candidate = self._space.candidate_at(point)
        except ConfigError:
            return None
        goals, metrics = self._space.goals, candidate.cost_metrics
        if goals.missing(metrics):
            return None
        excess = max([-0.99, *goals.excesses(metrics).values()])
        return Appraisal(candidate.config.identity, log_costs(metrics, goals), math.log1p(excess))

    def _first_cost(self, point: Point) -> float:
        appraisal = self._appraise(point)
        return math.inf if appraisal is None else next(iter(appraisal.costs), 0)

    def _adopt(self, record: Record) -> optuna.Trial:
        """Put into the study a trial that its sampler did not draw."""
        point = record.candidate.point
        frozen = optuna.create_trial(
            state=TrialState.RUNNING,
            params=dict(point),
            distributions={name: self._distributions[name] for name in point},
            system_attrs=dict(record.sampler_state),
        )
        return optuna.Trial(self._study, add_trial(self._study, frozen))

    def _ask(self) -> Proposal | None:
        trial = self._study.ask()
        point = self._space.pick(lambda x: suggest(trial, x.name, self._distributions[x.name]))
        candidate = self._new_candidate(point)
        if candidate is None:
            self._study.tell(trial, state=TrialState.FAIL)
            return None
        if self._space.objection(candidate) is not None:
            self._tell(trial, candidate.cost_metrics)
            return None
        self._open[candidate.key] = trial
        attributes = self._study.get_trials(deepcopy=False)[trial.number].system_attrs
        state = {key: value for key, value in attributes.items() if "generation" in key}
        return Proposal(self._space.completed(candidate), state)

    def _tell(self, trial: optuna.Trial, metrics: Metrics) -> None:
        # What has no accuracy counts as the worst so far: a zero would flatten a GP's scale.
        stand_in = self._lowest_accuracy if self._lowest_accuracy < 1 else 0.0
        filled = {**metrics, **{name: metrics.get(name) or stand_in for name in SCORES}}
        goals = self._space.goals
        if goals.missing(filled):
            self._study.tell(trial, state=TrialState.FAIL)
            return
        for name, excess in goals.excesses(filled).items():
            if name not in SCORES or not self._space.settings.promotes:
                trial.set_constraint(name, excess)
        self._study.tell(trial, [filled[name] or 0.0 for name in goals.objectives])

    def _new_candidate(self, point: Point) -> Candidate | None:
        try:
            is_new = self._space.config_at(point).identity not in self._seen
            return self._space.candidate_at(point) if is_new else None
        except ConfigError:
            return None

    def _fallback_points(self) -> Iterator[Point]:
        if self._lists_every_point:
            if self._unvisited is None:
                self._unvisited = points_to_try(self._space, _LARGEST_SPACE_TO_LIST, self._rng)
            return self._unvisited
        # Where little of a space is feasible, the neighbours of what is are the best bet.
        fresh = points_to_try(self._space, _RANDOM_ATTEMPTS, self._rng)
        anchors = self._feasible or [self._space.lowest_point()]
        mutated = Encoder(self._space.template).mutated
        near = (mutated(self._rng.choice(anchors), self._rng) for _ in range(_RANDOM_ATTEMPTS))
        return itertools.chain(itertools.islice(fresh, 20), near, fresh, anchors[:1])
