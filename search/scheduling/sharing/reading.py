"""The third part: a sampler for each kind chooses the networks that inherit and are read."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from search.scheduling.proposer import Proposer
from search.scheduling.scheduler import Proposal
from search.space.candidate import Candidate
from search.space.kinds import kind_of
from search.space.space import Space
from search.strategy.curves import Budget, Curve
from search.study.records import Record
from search.study.settings import pareto_front, settings_of
from workers.sharing.plans import Inherits, Shares


class _Kind:
    def __init__(self, space: Space, sources: list[Record], records: Sequence[Record]) -> None:
        self._kind, self._sources = kind_of(sources[0].candidate.point), sources
        self._space, self._curves = space, dict[int, tuple[Record, Curve]]()
        sizes = space.narrowed(self._kind)
        if (limit := self._most_flops(records)) is not None:
            sizes = sizes.within(limit)
        self.proposer = Proposer(sizes, records)

    def has(self, candidate: Candidate) -> bool:
        return kind_of(candidate.point) == self._kind

    def _most_flops(self, records: Sequence[Record]) -> int | None:
        """Beyond which no weights were trained, for lack of time or since a training broke."""
        largest = max(self._sources, key=_flops)
        planned = (x for x in records if x.candidate.weights == "shared" and self.has(x.candidate))
        if any(_flops(each) > _flops(largest) for each in planned):
            return _flops(largest)
        return part.most_flops if isinstance(part := largest.candidate.part, Shares) else None

    def propose(self, readings: Sequence[Record]) -> Proposal | None:
        for record in readings:
            if self._curves.get(record.number, (None,))[0] is not record:
                self._curves[record.number] = record, record.curve(self._space.goals)
            curve = self._curves[record.number][1]
            if self.has(record.candidate):
                self.proposer.observe(record, curve)
            elif record.status == "complete":  # another kind's still holds its place on the front
                self.proposer.ours.observe(record.number, None, curve)
        if not isinstance(work := self.proposer.propose(Budget(math.inf, 1, True)), Proposal):
            return None
        # A shared training goes by its largest network.
        flops, by_size = work.candidate.costs.flops, sorted(self._sources, key=_flops)
        source = next((x for x in by_size if _flops(x) >= flops), by_size[-1])
        return work._replace(candidate=replace(work.candidate, part=Inherits(source.number, 0)))


class Readings:
    def __init__(
        self, space: Space, sources: list[Record], records: Sequence[Record], rng: random.Random
    ) -> None:
        self._goals, self._rng = space.goals, rng
        by_kind: dict[frozenset[object], list[Record]] = {}
        for each in sources:
            by_kind.setdefault(frozenset(kind_of(each.candidate.point).items()), []).append(each)
        self._kinds = [_Kind(space, each, records) for each in by_kind.values()]

    @property
    def is_exhausted(self) -> bool:
        return all(each.proposer.exhaustion for each in self._kinds)

    def propose(self, readings: Sequence[Record]) -> Proposal | None:
        """A kind is chosen the more often, the more of the front it holds."""
        front = pareto_front(settings_of(readings), self._goals)
        left = [each for each in self._kinds if not each.proposer.exhaustion]
        while left:
            weights = [1 + sum(kind.has(x.candidate) for x in front) for kind in left]
            [kind] = self._rng.choices(left, weights)
            if proposal := kind.propose(readings):
                return proposal
            left.remove(kind)
        return None


def _flops(record: Record) -> int:
    return record.candidate.costs.flops
