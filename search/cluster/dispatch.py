"""Works through a queue of trials on a cluster, for a search or for its final trainings."""

from collections.abc import Sequence
from contextlib import ExitStack

from rich.live import Live

from polynas.errors import RunError
from search.cluster.announcer import Announcer
from search.cluster.connection import Cluster
from search.cluster.preflight import check_gpus, check_nodes
from search.cluster.relay import relay_to
from search.cluster.tuning import run_trials
from search.output.terminal import Terminal
from search.output.text import counted, short_path
from search.scheduling.queue import TrialQueue
from search.scheduling.seating import Seat, Seating
from search.space.space import Space
from search.study.artifacts import Keeper
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.store import Store
from search.views.progress import Progress
from workers.job import Job, code_digest
from workers.storage import Folder


def train_on(
    cluster: Cluster,
    queue: TrialQueue,
    space: Space,
    store: Store,
    keeper: Keeper,
    terminal: Terminal,
    progress: Progress,
) -> None:
    """With nothing in `queue`, Ray is not even started."""
    if not queue.has_work():
        return
    terminal.say(f"{'Joining' if cluster.address else 'Starting'} {cluster}…")
    with cluster.connected(), ExitStack() as stack:
        capacity = cluster.capacity()
        announcer = Announcer(capacity, terminal)
        stack.enter_context(capacity.requested())
        announcer.update_until(lambda: capacity.fits_a_trial or queue.must_end)
        storage = keeper.elsewhere or Folder(keeper.folder.path)
        if cluster.address is not None:
            storage = keeper.elsewhere or stack.enter_context(relay_to(keeper.folder.path))
            terminal.say(
                f"Checking {counted(len(capacity.nodes), 'node')}, and preparing the data…"
            )
            check_nodes(capacity.nodes, storage, space.task, store.data_digest, terminal.say)
        if capacity.use_gpu:
            check_gpus(capacity.nodes, Job.gpu_objection, terminal.say)

        def make_job(seat: Seat) -> Job:
            return Job(
                number=seat.record.number,
                config=seat.record.candidate.config,
                task=space.task,
                data_digest=store.data_digest,
                code_digest=code_digest(),
                is_final=store.is_final,
                storage=storage,
                builder_folders=space.builder_folders,
                bundles=capacity.bundles(seat.share),
                avoided=seat.avoided,
            )

        with Live(
            progress,
            console=terminal,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            run_trials(queue, Seating(queue, capacity, terminal.warn), make_job, announcer.update)


def require_success(queue: TrialQueue, records: Sequence[Record], folder: RunFolder) -> None:
    failure = queue.repeated_failure
    if failure is None and records and all(each.status == "failed" for each in records):
        failure = records[-1]
    if failure is not None:
        raise RunError(
            f"one trial after another failed. Trial {failure.number}: {failure.error}\n"
            f"The tracebacks are in {short_path(folder.log)}."
        )
