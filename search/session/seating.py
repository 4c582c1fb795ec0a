"""Which trial takes which share of the devices, and when.

Ray chooses the GPU, and cannot be told to leave one out. So a trial that lands on one that it
avoids goes back to the queue, while its seat stays there, idle, and the next lands elsewhere.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from search.session.executor import Devices
from search.session.quarantine import Quarantine
from search.study.records import Record
from workers.results import Gpu

_ROUNDING = 1e-6


@dataclass
class Seat:
    name: int
    trial: int
    share: float
    avoided: frozenset[Gpu]
    gpus: frozenset[Gpu] = frozenset()  # once its worker has said

    @property
    def is_idle(self) -> bool:
        return not self.avoided.isdisjoint(self.gpus)


class Seating:
    def __init__(self, devices: Devices, warn: Callable[[str], None]) -> None:
        self.seats: dict[int, Seat] = {}
        self.quarantine = Quarantine(devices.has_room_beside, warn)
        self._devices, self._names = devices, itertools.count()

    def has_room(self, share: float | None = None) -> bool:
        """For that share, or the smallest. With none at work one waits, even for a first node."""
        busy = self._busy()
        held_idle = sum(each.share for each in self.seats.values() if each.is_idle)
        free = self._devices.room(held_idle) - sum(each.share for each in busy) + _ROUNDING
        return not busy or free >= (share or self._devices.smallest_share)

    def admit(self, record: Record) -> Seat | None:
        share = self._devices.share_of(record.candidate)
        # A stream of small trials could keep a large one from ever finding an empty GPU.
        would_overtake = any(not each.gpus and each.share > share for each in self._busy())
        if would_overtake or not self.has_room(share):
            return None
        seat = Seat(
            next(self._names), record.number, share, self.quarantine.avoided_by(record.number)
        )
        self.seats[seat.name] = seat
        return seat

    def needless(self, has_work: Callable[[], bool]) -> list[Seat]:
        """The idle seats that have done their job."""
        busy = self._busy()

        def may_leave(seat: Seat) -> bool:
            is_lost = not all(map(self._devices.is_present, seat.gpus))
            if is_lost or seat.gpus.isdisjoint(self.quarantine.avoided_by(seat.trial)):
                return True
            if not busy:
                return not has_work()
            # If nothing trains, the GPU that one trial avoids may be the only one for another.
            is_wanted = any(seat.gpus.isdisjoint(each.avoided) for each in busy)
            return is_wanted and not any(each.gpus for each in busy)

        return [each for each in self.seats.values() if each.is_idle and may_leave(each)]

    def _busy(self) -> list[Seat]:
        return [each for each in self.seats.values() if not each.is_idle]
