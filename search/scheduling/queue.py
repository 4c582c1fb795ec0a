"""Trials on their way to workers and back. It knows nothing of Ray."""

from collections import Counter, deque
from collections.abc import Callable

from search.study.records import Record
from search.study.store import Store
from workers.results import Report, Status

MAX_WORKER_DEATHS = 3  # for one trial
MAX_ATTEMPTS = 3  # at a config that fails, one in each launch
FAILURES_IN_A_ROW = 5


class TrialQueue:
    """A subclass says what to train, in `_add_trial`."""

    def __init__(
        self, store: Store, on_change: Callable[[Record], None], warn: Callable[[str], None]
    ) -> None:
        self._store = store
        self._warn = warn
        self._obstacles: dict[int, str] = {}
        self._on_change = on_change
        # What an earlier launch left unfinished goes first, from its checkpoint.
        self._waiting = deque(each.number for each in store.records if each.is_unfinished)
        # What failed goes last, since its cause may have been put right.
        attempts = Counter(each.candidate.key for each in store.records)
        latest = {each.candidate.key: each for each in store.records}.values()
        failed = (each.candidate for each in latest if each.status == "failed")
        self._retries = deque(each for each in failed if attempts[each.key] < MAX_ATTEMPTS)
        self._failed_before = {each.key for each in self._retries}
        self._has_fitted = any(each.history for each in store.records)
        self._deaths: Counter[int] = Counter()
        self._failures: list[Record] = []

    @property
    def repeated_failure(self) -> Record | None:
        """The latest failure, once so many came in a row that going on would waste the budget."""
        return self._failures[-1] if len(self._failures) >= FAILURES_IN_A_ROW else None

    @property
    def must_end(self) -> bool:
        return self.repeated_failure is not None

    def has_work(self) -> bool:
        """Whether `next_trial` has something to give. Finding out may add a trial."""
        if self.must_end:
            return False
        if not self._waiting:
            record = self._add_trial()
            if record is None and self._retries:
                record = self._store.add(self._retries.popleft(), {})
            if record is not None:
                self._waiting.append(record.number)
                self._changed(record)
        return bool(self._waiting)

    def upcoming(self) -> Record | None:
        """What `next_trial` will give."""
        return self._store.records[self._waiting[0]] if self.has_work() else None

    def hand_back(self, number: int) -> None:
        """It goes on from its checkpoint, after those that are waiting."""
        self._waiting.append(number)

    def next_trial(self) -> Record | None:
        if not self.has_work():
            return None
        record = self._store.records[self._waiting.popleft()]
        return self._mark(record, "running", None) if record.is_paused else record

    def report(self, number: int, report: Report) -> Record:
        """Store a worker's report. The worker goes on only if the result is still `running`."""
        before = self._store.records[number].history
        record = self._store.update(number, report)
        if len(record.history) > len(before):
            del self._deaths[number]  # a long trial may outlive any number of spot machines
        if record.history and before and record.history[0] != before[0]:
            self._warn(f"Trial {number} had no whole checkpoint, and has started again.")
        # A config that fails again says nothing about whether new ones would.
        if not record.is_unfinished and record.candidate.key not in self._failed_before:
            self._has_fitted |= record.status in ("complete", "stopped", "diverged")
            # Large draws may not fit, but if nothing ever has, the fault is not theirs.
            never_fits = record.status == "out_of_memory" and not self._has_fitted
            is_failure = record.status == "failed" or never_fits
            self._failures = [*self._failures, record] if is_failure else []
        self._changed(record)
        return record

    def is_waiting(self, number: int, report: Report) -> bool:
        """Whether the worker is held up by its storage. If so, the report is not to be stored."""
        if obstacle := report.get("waiting_for"):
            if obstacle not in self._obstacles.values():
                self._warn(f"Waiting, since a worker {obstacle}. Put that right, and it goes on.")
            self._obstacles[number] = obstacle
        elif self._obstacles.pop(number, None) and not self._obstacles:
            self._warn("The storage works again.")
        return bool(obstacle)

    def worker_died(self, number: int, cause: str, *, out_of_memory: bool) -> None:
        self._deaths[number] += 1
        if self._deaths[number] < MAX_WORKER_DEATHS:
            self._warn(f"Trial {number} lost its worker, and goes on from its last whole epoch.")
            self.hand_back(number)
            return
        problem = f"its worker died {MAX_WORKER_DEATHS} times: {cause}"
        self._mark(
            self._store.records[number], "out_of_memory" if out_of_memory else "failed", problem
        )

    def _mark(self, record: Record, status: Status, error: str | None) -> Record:
        report = Report(status=status, history=list(record.history), error=error)
        return TrialQueue.report(self, record.number, report)

    def _changed(self, record: Record) -> None:
        self._on_change(record)

    def _add_trial(self) -> Record | None:
        raise NotImplementedError
