"""Works through a queue of trials on a cluster, for a search or for its final trainings."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from rich.live import Live

from polynas.errors import RunError
from search.cluster.connection import Cluster
from search.cluster.packing import trials_per_gpu
from search.cluster.preflight import check_nodes
from search.cluster.relay import relay_to
from search.cluster.tuning import run_trials
from search.cluster.workforce import Workforce
from search.output.terminal import Terminal
from search.output.text import counted, short_path
from search.scheduling.queue import TrialQueue
from search.space.space import Space
from search.study.artifacts import Keeper
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.store import Store
from search.views.progress import Progress
from workers.job import Job, code_digest
from workers.storage import Folder

_SECONDS_BETWEEN_LOOKS = 1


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
    with cluster.connected(lambda: trials_per_gpu(space)) as workforce, ExitStack() as stack:
        (slots := _announcing_slots(workforce, terminal))()
        stack.enter_context(workforce.requested())
        while not slots() and not queue.must_end:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        storage = keeper.elsewhere or Folder(keeper.folder.path)
        if cluster.address is not None:
            storage = keeper.elsewhere or stack.enter_context(relay_to(keeper.folder.path))
            terminal.say(
                f"Checking {counted(len(workforce.nodes), 'node')}, and preparing the data…"
            )
            check_nodes(workforce.nodes, storage, space.task, store.data_digest, terminal.say)

        def make_job(record: Record) -> Job:
            return Job(
                number=record.number,
                config=record.candidate.config,
                task=space.task,
                data_digest=store.data_digest,
                code_digest=code_digest(),
                is_final=store.is_final,
                storage=storage,
                builder_folders=space.builder_folders,
                use_gpu=workforce.use_gpu,
                ranks=workforce.ranks,
            )

        with Live(
            progress,
            console=terminal,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            run_trials(queue, make_job, workforce.bundles, slots)


def require_success(queue: TrialQueue, records: Sequence[Record], folder: RunFolder) -> None:
    failure = queue.repeated_failure
    if failure is None and records and all(each.status == "failed" for each in records):
        failure = records[-1]
    if failure is not None:
        raise RunError(
            f"one trial after another failed. Trial {failure.number}: {failure.error}\n"
            f"The tracebacks are in {short_path(folder.log)}."
        )


def _announcing_slots(workforce: Workforce, terminal: Terminal) -> Callable[[], int]:
    said = None

    def slots() -> int:
        nonlocal said
        if said != (line := f"Workers: {workforce}"):
            terminal.say(said := line)
        return workforce.slots

    return slots
