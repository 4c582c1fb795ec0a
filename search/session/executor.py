"""Where a session's jobs run: the interface, and the executor that needs no cluster."""

import copy
import time
from collections.abc import Collection
from typing import Protocol

from polynas.errors import cause_of
from search.space.candidate import Candidate
from workers.job import Job, Runner
from workers.results import Died, Event, Gpu, Reported
from workers.storage import Storage


class Devices(Protocol):
    @property
    def smallest_share(self) -> float: ...

    def share_of(self, candidate: Candidate) -> float: ...

    def bundles(self, share: float) -> tuple[dict[str, float], ...]: ...

    def room(self, held_idle: float = 0) -> float: ...

    def has_room_beside(self, gpus: Collection[Gpu]) -> bool: ...

    def is_present(self, gpu: Gpu) -> bool: ...


class Executor(Protocol):
    """A job gives one event, and then waits for `proceed` or `stop`. After `Died` it is gone.

    Jobs go by their seat's name, since one trial may have several.
    """

    @property
    def devices(self) -> Devices: ...

    @property
    def storage(self) -> Storage:
        """As its workers reach it."""

    def start(self, seat: int, job: Job) -> None: ...

    def proceed(self, seat: int) -> None: ...

    def stop(self, seat: int, *, reuse: bool = True) -> None:
        """Without `reuse`, its process ends too."""

    def events(self, patience: float) -> list[tuple[int, Event]]:
        """Those since the last call. It waits up to `patience` seconds for one."""


class Cores:
    """A fixed number, one for each trial."""

    smallest_share = 1.0

    def __init__(self, count: int) -> None:
        self._count = count

    def share_of(self, candidate: Candidate) -> float:
        return 1

    def bundles(self, share: float) -> tuple[dict[str, float], ...]:
        return ({"CPU": share},)

    def room(self, held_idle: float = 0) -> float:
        return self._count

    def has_room_beside(self, gpus: Collection[Gpu]) -> bool:
        return True

    def is_present(self, gpu: Gpu) -> bool:
        return False


class InProcessExecutor:
    """Its jobs take their epochs in turn, on the calling thread. It is for tests."""

    def __init__(self, devices: Devices, storage: Storage) -> None:
        self.devices, self.storage = devices, storage
        self._seats: dict[int, tuple[Job, Runner]] = {}
        self._spare: list[Runner] = []
        self._due: list[int] = []

    def start(self, seat: int, job: Job) -> None:
        self._seats[seat] = job, self._spare.pop() if self._spare else job.make_runner()
        self.proceed(seat)

    def proceed(self, seat: int) -> None:
        self._due.append(seat)

    def stop(self, seat: int, *, reuse: bool = True) -> None:
        _, runner = self._seats.pop(seat)
        runner.release()
        self._spare += [runner] * reuse

    def events(self, patience: float) -> list[tuple[int, Event]]:
        if not self._due:
            time.sleep(patience)
            return []
        job, runner = self._seats[seat := self._due.pop(0)]
        try:
            return [(seat, Reported(copy.deepcopy(runner.advance(job))))]
        except Exception as error:
            self.stop(seat, reuse=False)
            return [(seat, Died(cause_of(error)))]
