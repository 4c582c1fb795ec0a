"""The first part: short trainings, which choose the kinds that get shared weights."""

import itertools
import math
import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from search.space.candidate import Candidate
from search.space.dimensions import Point, all_points, count_points
from search.space.kinds import at_one_size, kind_of
from search.space.space import Space
from search.space.survey import feasible_among, points_to_try
from search.strategy.kind_model import KindModel, Scouted
from search.study.records import Record, log_costs
from workers.sharing.plans import Scouts

_SCOUTS_FOR_AN_UNKNOWN = 2.5
_SHARE_OF_EPOCHS = 0.25
_FIRST_STEPS, _GROWTH = 200, 3  # under a time limit, they start short and grow as it allows
_KINDS_DRAWN, _SIZES_DRAWN, _SIZES_TRIED = 300, 5, 12


class Scouting:
    def __init__(self, space: Space, example: Candidate, samples: int, rng: random.Random) -> None:
        self._space, self._rng, self._model = space, rng, KindModel(space.template)
        self._example, train = example, example.config.train
        longest = max(_SHARE_OF_EPOCHS * train.epochs, 1)
        first = _FIRST_STEPS * train.batch_size / samples if space.settings.time else longest
        growing = (round(first * _GROWTH**power, 3) for power in itertools.count())
        self._lengths = [*itertools.takewhile(lambda x: x < longest, growing), longest]
        self.kinds = count_points(at_one_size(space.template))
        self._floors: dict[str, float] = {}
        self._at_each_length = int(_SCOUTS_FOR_AN_UNKNOWN * (self._model.unknowns + 1))

    @property
    def planned(self) -> list[float]:
        """The passes over the data of each scout."""
        return [each for each in self._lengths for _ in range(self._at_each_length)]

    def next_scout(self, scouts: Sequence[Record]) -> Candidate | None:
        if len(scouts) >= len(self.planned):
            return None
        self._learn(scouts)
        part, taken = Scouts(self.planned[len(scouts)]), {x.candidate.key for x in scouts}
        points = list(points_to_try(self._space, _KINDS_DRAWN, self._rng))
        merits = self._model.plausible_merits(points, self._rng)
        if len(scouts) % 2:  # every other one looks for the cheap end of the front
            merits += self._model.savings(points)
        for best in np.argsort(-merits):
            sizes = (replace(each, part=part) for each in self._sizes_of(points[best]))
            new = itertools.islice((x for x in sizes if x.key not in taken), _SIZES_DRAWN)
            if cheap := min(new, key=lambda each: each.costs.flops, default=None):
                return cheap
        return None

    def best_kinds(self, scouts: Sequence[Record], wanted: int) -> list[Candidate]:
        """A network of each that was tried and did not break, the best first. Or else of all."""
        if not scouts:
            every = map(self._sizes_of, all_points(at_one_size(self._space.template)))
            found = [first for sizes in every for first in itertools.islice(sizes, 1)]
            return found or [self._example]  # few sizes may be feasible
        self._learn(scouts)
        sound = [each for each in scouts if each.status == "complete"]
        merits = self._model.merits(points := [each.candidate.point for each in sound])
        ranked = [sound[each] for each in np.argsort(-merits, kind="stable")]
        if sound and wanted > 1:  # each end of the front gets a kind
            cheap = sound[np.argmax(merits + self._model.savings(points))]
            ranked[:0] = cheap, max(sound, key=lambda each: each.score or 0)
        kinds = {frozenset(kind_of(x.candidate.point).items()): x.candidate for x in ranked}
        # The same network at another rate adds little, so each network has its turn first.
        turns = Counter[frozenset[object]]()

        def turn(each: Candidate) -> int:
            options = kind_of(each.point).items()
            turns[network := frozenset(x for x in options if x[0].startswith("model"))] += 1
            return turns[network]

        return [replace(each, part=None) for each in sorted(kinds.values(), key=turn)]

    def _sizes_of(self, point: Point) -> Iterator[Candidate]:
        kind = self._space.narrowed(kind_of(point))
        drawn = itertools.islice(points_to_try(kind, _SIZES_TRIED, self._rng), _SIZES_TRIED)
        return feasible_among(self._space, [*drawn, kind.lowest_point()])

    def _learn(self, scouts: Sequence[Record]) -> None:
        def scouted(record: Record) -> Scouted:
            candidate, cost = record.candidate, self._cost(record.candidate)
            assert isinstance(candidate.part, Scouts)
            if self._space.settings.time and "flops" not in self._space.goals.costs:
                cost = (cost + math.log(candidate.costs.flops or 1)) / 2  # they take the time
            floor = self._floor(candidate)
            return Scouted(candidate.point, cost, candidate.part.passes, record.score, floor)

        self._model.fit([scouted(each) for each in scouts if not each.is_unfinished])

    def _floor(self, scout: Candidate) -> float:
        if scout.key not in self._floors:
            lowest = self._space.lowest_point(kind_of(scout.point))
            sizes = [scout, *feasible_among(self._space, [lowest])]
            self._floors[scout.key] = min(map(self._cost, sizes))
        return self._floors[scout.key]

    def _cost(self, candidate: Candidate) -> float:
        return statistics.mean(log_costs(candidate.cost_metrics, self._space.goals) or [0.0])
