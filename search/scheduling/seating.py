"""Which trial takes which share of the devices, and when. It knows nothing of Ray.

Ray chooses the GPU, and cannot be told to leave one out. So a trial that lands on one that it
avoids goes back to the queue, while its seat stays there, idle, and the next lands elsewhere.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from polynas.errors import cause_of
from search.scheduling.quarantine import Quarantine
from search.scheduling.queue import TrialQueue
from search.space.candidate import Candidate
from search.study.records import Record
from workers.results import Gpu, Report

_ROUNDING = 1e-6


class Devices(Protocol):
    @property
    def smallest_share(self) -> float: ...

    def share_of(self, candidate: Candidate) -> float: ...

    def room(self, held_idle: float = 0) -> float: ...

    def has_room_beside(self, gpus: Collection[Gpu]) -> bool: ...


@dataclass
class Seat:
    record: Record
    share: float
    avoided: frozenset[Gpu]
    gpus: frozenset[Gpu] = frozenset()  # once its worker has said

    @property
    def is_idle(self) -> bool:
        return not self.avoided.isdisjoint(self.gpus)


class Seating:
    """Seats go by the executor's own names for them."""

    def __init__(self, queue: TrialQueue, devices: Devices, warn: Callable[[str], None]) -> None:
        self.seats: dict[str, Seat] = {}
        self._queue, self._devices, self._warn = queue, devices, warn
        self._quarantine = Quarantine(devices.has_room_beside, warn)
        self._notices: set[str] = set()

    def admit(self, name: str) -> Seat | None:
        """The next trial, if there is room. With none at work one waits, even for a first node."""
        busy = self._busy()
        held_idle = sum(each.share for each in self.seats.values() if each.is_idle)
        free = self._devices.room(held_idle) - sum(each.share for each in busy) + _ROUNDING
        if busy and free < self._devices.smallest_share:
            return None
        if (upcoming := self._queue.upcoming()) is None:
            return None
        share = self._devices.share_of(upcoming.candidate)
        # A stream of small trials could keep a large one from ever finding an empty GPU.
        would_overtake = any(not each.gpus and each.share > share for each in busy)
        if (busy and free < share) or would_overtake or not (record := self._queue.next_trial()):
            return None
        self.seats[name] = Seat(record, share, self._quarantine.avoided_by(record.number))
        return self.seats[name]

    def arrived(self, name: str, gpus: Collection[Gpu]) -> None:
        seat = self.seats[name]
        seat.gpus = frozenset(gpus)
        if seat.is_idle:
            self._queue.hand_back(seat.record.number)

    def may_leave(self, name: str) -> bool:
        """Whether an idle seat has done its job."""
        seat, busy = self.seats[name], self._busy()
        if seat.gpus.isdisjoint(self._quarantine.avoided_by(seat.record.number)):
            return True
        if not busy:
            return not self._queue.has_work()
        # If nothing trains, the GPU that one trial avoids may be the only one for another.
        return not any(x.gpus for x in busy) and any(seat.gpus.isdisjoint(x.avoided) for x in busy)

    def reported(self, name: str, report: Report) -> bool:
        """Return whether the trial has ended."""
        seat = self.seats[name]
        self._pass_on_notices(report)
        if self._queue.is_waiting(seat.record.number, report):
            return False
        self._quarantine.worked(seat.record.number, seat.gpus)
        return self._queue.report(seat.record.number, report).status != "running"

    def failed(self, name: str, report: Report, gpus: Collection[Gpu]) -> None:
        """On a GPU, where the fault may not be the trial's."""
        number, cause = self.seats.pop(name).record.number, cause_of(report["error"])
        self._pass_on_notices(report)
        if self._quarantine.failed(number, gpus, f"{cause}."):
            self._warn(f"Trial {number} failed on {min(gpus)}, and is tried on another: {cause}.")
            self._queue.hand_back(number)
        else:
            self._queue.report(number, report)

    def died(self, name: str, cause: str, *, out_of_memory: bool) -> None:
        if (seat := self.seats.pop(name, None)) is None or seat.is_idle:
            return
        if seat.gpus and not out_of_memory:
            self._quarantine.failed(seat.record.number, seat.gpus, f"Their worker dies: {cause}")
        self._queue.worker_died(seat.record.number, cause, out_of_memory=out_of_memory)

    def _busy(self) -> list[Seat]:
        return [each for each in self.seats.values() if not each.is_idle]

    def _pass_on_notices(self, report: Report) -> None:
        for notice in report.pop("notices", ()):
            if notice not in self._notices:
                self._notices.add(notice)
                self._warn(notice)
