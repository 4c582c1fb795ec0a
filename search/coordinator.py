"""The decisions of a running search: what starts next, what a report changes, when it ends."""

from collections import Counter, deque
from collections.abc import Callable

from search.proposer import Proposer
from search.records import Record
from search.space import Space
from search.store import Store
from workers.results import Report, Status

MAX_WORKER_DEATHS = 3  # for one trial
FAILURES_IN_A_ROW = 5


class Coordinator:
    def __init__(self, space: Space, store: Store, on_change: Callable[[Record], None]) -> None:
        self._space = space
        self._store = store
        self._on_change = on_change
        self._proposer = Proposer(space, store.records)
        # What an earlier launch left running goes first, from its checkpoint.
        self._waiting = deque(each.number for each in store.records if each.status == "running")
        # A baseline that failed gets another chance: its cause may have been put right.
        tried = {each.candidate.baseline for each in store.records if each.status != "failed"}
        self._baselines = deque(each for each in space.baselines if each.baseline not in tried)
        self._searched = sum(not each.is_baseline for each in store.records)
        self._deaths: Counter[int] = Counter()
        self._failures: list[Record] = []
        self.exhaustion: str | None = None

    @property
    def unstarted(self) -> int:
        """How many trials are still to be added, at most."""
        searched = 0 if self.exhaustion else min(self._space.trials, self._space.size)
        return len(self._baselines) + max(int(searched) - self._searched, 0)

    @property
    def repeated_failure(self) -> Record | None:
        """The latest failure, once so many came in a row that going on would waste the budget."""
        return self._failures[-1] if len(self._failures) >= FAILURES_IN_A_ROW else None

    def has_work(self) -> bool:
        """Whether `next_trial` has something to give. Finding out may add a trial."""
        if not self._waiting and (record := self._add_trial()) is not None:
            self._waiting.append(record.number)
            self._on_change(record)
        return bool(self._waiting)

    def next_trial(self) -> Record | None:
        return self._store.records[self._waiting.popleft()] if self.has_work() else None

    def report(self, number: int, report: Report) -> None:
        record = self._store.update(number, report)
        if record.status != "running":
            self._proposer.observe(record)
            self._failures = [*self._failures, record] if record.status == "failed" else []
        self._on_change(record)

    def worker_died(self, number: int, cause: str, *, out_of_memory: bool) -> None:
        self._deaths[number] += 1
        if self._deaths[number] < MAX_WORKER_DEATHS:
            self._waiting.append(number)
            return
        status: Status = "out_of_memory" if out_of_memory else "failed"
        history = list(self._store.records[number].history)
        problem = f"its worker died {MAX_WORKER_DEATHS} times: {cause}"
        self.report(number, Report(status=status, history=history, error=problem))

    def _add_trial(self) -> Record | None:
        if self._baselines:
            return self._store.add(self._baselines.popleft(), {})
        if self.exhaustion or self._searched >= self._space.trials:
            return None
        proposal = self._proposer.propose()
        if proposal is None:
            self.exhaustion = (
                "The space is exhausted: every distinct feasible config has been tried."
                if self._proposer.lists_every_point
                else "The space seems exhausted: hundreds of draws gave no new feasible config."
            )
            return None
        self._searched += 1
        return self._store.add(*proposal)
