"""The decisions of a running search: what starts next, what is stopped, when it ends."""

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from search import late_imports
from search.scheduling.queue import TrialQueue
from search.space.space import Space
from search.strategy.stopping import should_stop
from search.study.records import OUT_OF_TIME, Record
from search.study.store import Store
from workers.results import Report

if TYPE_CHECKING:
    from search.scheduling.proposer import Proposer

_CLOCK_PRECISION = 5  # seconds of the budget that a crash may forget


class Coordinator(TrialQueue):
    def __init__(
        self,
        space: Space,
        store: Store,
        on_change: Callable[[Record], None],
        earlier: Sequence[Record] = (),
        started: float | None = None,
        warn: Callable[[str], None] = print,
    ) -> None:
        """`earlier` is a warm start's trials. `started` is this launch's `time.monotonic()`."""
        super().__init__(store, on_change, warn)
        self._space = space
        self._earlier = earlier
        tried = {each.candidate.baseline for each in store.records}
        self._baselines = deque(each for each in space.baselines if each.baseline not in tried)
        self._searched = len({each.candidate.key for each in store.records if not each.is_baseline})
        # The clock runs on from earlier launches, as the count of trials does.
        self._origin = (time.monotonic() if started is None else started) - store.seconds
        self.deadline = self._origin + (space.settings.time or math.inf)
        self.exhaustion: str | None = None

    @functools.cached_property
    def _proposer(self) -> "Proposer":
        """Made when first needed, so that baselines train while scikit-learn is imported."""
        with late_imports.ONE_AT_A_TIME:
            from search.scheduling.proposer import Proposer
        return Proposer(self._space, self._store.records, self._earlier)

    @property
    def unstarted(self) -> float:
        """How many trials are still to be added, at most."""
        searched = 0 if self.exhaustion else self._space.trials
        if searched < math.inf:  # under a time limit alone, the space's size is no useful total
            searched = min(searched, self._space.size)
        return len(self._baselines) + len(self._retries) + max(searched - self._searched, 0)

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def must_end(self) -> bool:
        return super().must_end or self.is_out_of_time

    def report(self, number: int, report: Report) -> Record:
        latest = self._store.records[number].reported(report)
        may_stop = self._space.stops_early and latest.status == "running" and not latest.is_baseline
        if may_stop and should_stop(latest.curve(self._space.goals), self._proposer.curves):
            report = Report(status="stopped", history=report["history"], error=None)
        if (seconds := time.monotonic() - self._origin) > self._store.seconds + _CLOCK_PRECISION:
            self._store.note_seconds(seconds)
        return super().report(number, report)

    def close(self) -> None:
        """Pause what the deadline cut short. A larger budget continues it."""
        self._store.note_seconds(
            max(self._store.seconds, min(time.monotonic(), self.deadline) - self._origin)
        )
        if self.is_out_of_time:
            for record in [each for each in self._store.records if each.status == "running"]:
                self._mark(record, "stopped", OUT_OF_TIME)

    def _changed(self, record: Record) -> None:
        if "_proposer" in vars(self):  # or else it will start from all the records
            self._proposer.observe(record)
        super()._changed(record)

    def _add_trial(self) -> Record | None:
        if self._baselines:
            return self._store.add(self._baselines.popleft(), {})
        if self.exhaustion or self._searched >= self._space.trials:
            return None
        proposal = self._proposer.propose()
        if proposal is None:
            self.exhaustion = self._proposer.why_exhausted
            return None
        self._searched += 1
        return self._store.add(*proposal)
