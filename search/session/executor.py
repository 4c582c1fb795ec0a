"""Where a session's jobs run."""

from collections.abc import Collection
from typing import Protocol

from search.space.candidate import Candidate
from workers.job import Job
from workers.results import Event, Gpu
from workers.storage import Storage


class Devices(Protocol):
    @property
    def smallest_share(self) -> float: ...

    def share_of(self, candidate: Candidate) -> float: ...

    def resources(self, share: float) -> tuple[dict[str, float], ...]: ...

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
