"""Keeps count of what goes wrong, to tell bad luck from a fault that will not pass."""

from collections import Counter
from collections.abc import Callable, Sequence

from search.study.records import Record
from workers.results import Died, Report

_DEATHS = 3  # of one trial's workers, with no epoch trained between them
_FAILURES_IN_A_ROW = 5


class Faults:
    def __init__(self, records: Sequence[Record], warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._failed_before = {each.candidate.key for each in records if each.status == "failed"}
        self._has_fitted = any(each.history for each in records)
        self._deaths: Counter[int] = Counter()
        self._failures: list[Record] = []
        self._obstacles: dict[int, str] = {}
        self._notices: set[str] = set()

    @property
    def repeated_failure(self) -> Record | None:
        """The latest failure, once so many came in a row that going on would waste the budget."""
        return self._failures[-1] if len(self._failures) >= _FAILURES_IN_A_ROW else None

    def note(self, before: Record, record: Record) -> None:
        if len(record.history) > len(before.history):
            del self._deaths[record.number]  # a long trial may outlive any number of spot machines
        if record.history and before.history and record.history[0] != before.history[0]:
            self._warn(f"Trial {record.number} had no whole checkpoint, and has started again.")
        # A config that fails again says nothing about whether new ones would.
        if record.status != "running" and record.candidate.key not in self._failed_before:
            self._has_fitted |= record.status in ("complete", "stopped", "diverged")
            # Large draws may not fit, but if nothing ever has, the fault is not theirs.
            never_fits = record.status == "out_of_memory" and not self._has_fitted
            is_failure = record.status == "failed" or never_fits
            self._failures = [*self._failures, record] if is_failure else []

    def pass_on_notices(self, report: Report) -> None:
        for notice in report.pop("notices", ()):
            if notice not in self._notices:
                self._notices.add(notice)
                self._warn(notice)

    def is_held_up(self, trial: int, report: Report) -> bool:
        """By its storage. If so, the report is not to be stored."""
        if obstacle := report.get("waiting_for"):
            self.note_obstacle(trial, f"a worker {obstacle}")
        elif self._obstacles.pop(trial, None) and not self._obstacles:
            self._warn("The storage works again.")
        return bool(obstacle)

    def note_obstacle(self, trial: int, obstacle: str) -> None:
        if obstacle not in self._obstacles.values():
            self._warn(f"Waiting, since {obstacle}. Put that right, and it goes on.")
        self._obstacles[trial] = obstacle

    def reason_to_give_up(self, trial: int, death: Died) -> str | None:
        self._deaths[trial] += 1
        if self._deaths[trial] >= _DEATHS:
            return f"its worker died {_DEATHS} times: {death.cause}"
        self._warn(f"Trial {trial} lost its worker, and goes on from its last whole epoch.")
        return None
