"""The executor on Ray Tune, and the checks that a cluster passes before it gets any job."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from polynas.background import Background
from polynas.config.datasets import Task
from polynas.output.terminal import Terminal
from polynas.output.text import counted
from search.cluster.announcer import Announcer
from search.cluster.capacity import Capacity
from search.cluster.connection import Cluster
from search.cluster.node_checks import require_ready, require_working_gpus
from search.cluster.relay import relay_to
from search.cluster.tune_internals import SteppedController, surviving_memory_kills
from workers.job import Job
from workers.results import Died, Event
from workers.storage import Folder, Storage
from workers.trial import Trial

_SECONDS_TO_LEAVE = 15


class TuneExecutor:
    """Tune places each job, starts its actor or reuses one, and notices deaths."""

    def __init__(
        self,
        controller: SteppedController,
        devices: Capacity,
        storage: Storage,
        announcer: Announcer,
    ) -> None:
        self._controller, self._announcer = controller, announcer
        self.devices, self.storage = devices, storage

    def start(self, seat: int, job: Job) -> None:
        self._controller.start(str(seat), {"job": job})

    def proceed(self, seat: int) -> None:
        self._controller.proceed(str(seat))

    def stop(self, seat: int, *, reuse: bool = True) -> None:
        self._controller.end(str(seat), reuse=reuse)

    def events(self, patience: float) -> list[tuple[int, Event]]:
        self._announcer.update()
        return [
            (int(name), _death(outcome) if isinstance(outcome, Exception) else outcome["event"])
            for name, outcome in self._controller.outcomes(patience)
        ]


@contextmanager
def executor_on(
    cluster: Cluster,
    storage: Storage | Path,
    task: Task,
    data_digest: str,
    terminal: Terminal,
    must_end: Callable[[], bool],
) -> Iterator[TuneExecutor]:
    """A `storage` that is a path is a folder that only this machine is known to see."""
    terminal.say(f"{'Joining' if cluster.address else 'Starting'} {cluster}…")
    with _left_promptly() as stack:
        stack.enter_context(cluster.connected())
        stack.enter_context(surviving_memory_kills())
        capacity = cluster.capacity()
        announcer = Announcer(capacity, terminal)
        stack.enter_context(capacity.requested())
        announcer.update_until(lambda: capacity.fits_a_trial or must_end())
        if isinstance(storage, Path):
            storage = stack.enter_context(relay_to(storage)) if cluster.address else Folder(storage)
        if cluster.address is not None:
            nodes = capacity.nodes
            terminal.say(f"Checking {counted(len(nodes), 'node')}, and preparing the data…")
            require_ready(nodes, storage, task, data_digest, terminal.say)
        if capacity.use_gpu:
            require_working_gpus(capacity.nodes, terminal.say)
        scratch = tempfile.TemporaryDirectory(prefix="polynas-", ignore_cleanup_errors=True)
        controller = SteppedController(Trial, stack.enter_context(scratch))
        yield TuneExecutor(stack.enter_context(closing(controller)), capacity, storage, announcer)


@contextmanager
def _left_promptly() -> Iterator[ExitStack]:
    """Slurm and a shutdown signal Ray's processes too, and a call to those would wait a minute."""
    with ExitStack() as stack:
        try:
            yield stack
        except KeyboardInterrupt:
            Background("leaving Ray", stack.pop_all().close).wait(_SECONDS_TO_LEAVE)
            raise


def _death(error: Exception) -> Died:
    if "running low on memory" in (text := str(error).strip()):
        return Died("Ray killed it for memory", out_of_memory=True)
    return Died(text.rpartition("\n")[2] or "cause unknown")
