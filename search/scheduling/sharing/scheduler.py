"""Runs the planner on a thread, so that the loop never waits for it."""

import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from search import late_imports
from search.scheduling.scheduler import Proposal, Scheduler, Work
from search.space.space import Space
from search.study.records import Record
from workers.sharing.plans import Part, Shares

if TYPE_CHECKING:
    from search.scheduling.sharing.planner import Planner

_MOST_TIME_TO_SHARE = 0.75  # of what is left


class SharingScheduler(Scheduler):
    def __init__(
        self, space: Space, records: Sequence[Record], deadline: float, samples: int, workers: int
    ) -> None:
        """`samples` is how many there are to train on."""
        # Of what failed, only a baseline is tried again as it was. The planner sees to the rest.
        kept = [each for each in records if each.is_baseline or each.status != "failed"]
        super().__init__(space.baselines, kept)
        self._space, self.deadline = space, deadline
        self._setting = (samples, workers, deadline, len(records))
        self._records = {each.number: each for each in records}
        self._thread = ThreadPoolExecutor(1, "planner")
        self._planner: Planner | None = None
        self._planning: Future[list[Proposal]] | None = None
        self._planned: deque[Proposal] = deque()
        self._has_news = True

    @property
    def is_thinking(self) -> bool:
        return self._planning is not None

    @property
    def is_reading(self) -> bool:
        return any(x.candidate.weights == "inherited" for x in reversed(self._records.values()))

    @property
    def is_amid_a_plan(self) -> bool:
        return bool(self._planned)

    @property
    def exhaustion(self) -> str | None:
        if self._planner is None or not self._planner.is_exhausted:
            return None
        return "Every feasible size of the kinds that share weights has been read."

    @property
    def may_draw(self) -> bool:
        return self._readings_left > 0

    @property
    def unstarted(self) -> float:
        return math.inf  # its trials differ too much in length for a count to mean anything

    def next_work(self) -> Work | None:
        if self._first:
            return super().next_work()
        if self._planning is not None and self._planning.done():
            self._planned += self._planning.result()
            self._planning = None
        if self._planned:
            return self._planned.popleft()
        if self._has_news and not self.is_thinking:
            self._has_news = False
            self._planning = self._thread.submit(self._plan, tuple(self._records.values()))
        return None if self.is_thinking else super().next_work()

    def observe(self, record: Record) -> None:
        before = self._records.get(record.number)
        self._has_news |= before is None or before.status != record.status
        self._records[record.number] = record

    def part_of(self, record: Record) -> Part | None:
        """A shared training that starts late, for want of a worker, leaves time for readings."""
        if not isinstance(part := record.candidate.part, Shares) or part.seconds is None:
            return part
        spent, left = sum(x["seconds"] for x in record.history), self.deadline - time.monotonic()
        return replace(part, seconds=min(part.seconds, spent + _MOST_TIME_TO_SHARE * left))

    @property
    def _readings_left(self) -> float:
        read = sum(each.candidate.weights == "inherited" for each in self._records.values())
        return 0 if self.exhaustion else self._space.trials - read

    def _plan(self, records: Sequence[Record]) -> list[Proposal]:
        if self._planner is None:
            with late_imports.ONE_AT_A_TIME:  # only now, so that baselines can train meanwhile
                from search.scheduling.sharing.planner import Planner
            self._planner = Planner(self._space, *self._setting)
        return self._planner.plan(records)
