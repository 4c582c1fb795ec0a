"""One launch of a search: runs its trials and keeps every view of the database current."""

from collections.abc import Sequence

from rich.live import Live

from polynas.config.document import to_yaml
from polynas.errors import RunError
from polynas.files import write_text
from search import tracking
from search.cluster import Cluster
from search.coordinator import Coordinator
from search.display import Progress, show_next_steps, show_outcome, trial_line
from search.folder import RunFolder
from search.queue import TrialQueue
from search.records import Record, pareto_front
from search.space.space import Space
from search.store import Store
from search.terminal import Terminal
from search.text import command, duration, short_path, without_password
from search.tuning import run_trials
from workers.trial import Job


class Launch:
    def __init__(
        self,
        space: Space,
        store: Store,
        folder: RunFolder,
        terminal: Terminal,
        *,
        earlier: Sequence[Record],
        started: float,
    ) -> None:
        self._space = space
        self._store = store
        self._folder = folder
        self._terminal = terminal
        self._coordinator = Coordinator(space, store, self._on_change, earlier, started)
        self._progress = Progress(self._coordinator.deadline)
        self._front: list[Record] = []

    def run(self, cluster: Cluster, mlflow: str) -> list[Record]:
        """Train what is left to train, and return the front."""
        space, store, folder, terminal = self._space, self._store, self._folder, self._terminal
        client = tracking.connect(mlflow)
        self._tracker = tracking.Tracker(client, store.search_id, space.name, space.to_tree())
        write_text(folder.space, to_yaml(space.to_tree()))
        with self._tracker.until_ended(terminal, folder):
            self._update_views(front_may_change=True)
            try:
                train_on(cluster, self._coordinator, space, store, folder, terminal, self._progress)
                self._coordinator.close()
            finally:
                self._update_views(front_may_change=True)
            require_success(self._coordinator, store.records, folder)
        show_outcome(terminal, store.records, self._front, folder)
        self._show_next_steps(mlflow)
        return self._front

    def _on_change(self, record: Record) -> None:
        has_ended = record.status != "running"
        self._update_views(front_may_change=has_ended, has_new_row=not record.history)
        if has_ended:
            # A log has no live display, so there each line carries the progress.
            progress = "" if self._terminal.is_terminal else f"  [{self._progress.headline()}]"
            is_fault = record.status not in ("complete", "stopped")
            self._terminal.say(trial_line(record) + progress, "yellow" if is_fault else None)

    def _update_views(self, *, front_may_change: bool, has_new_row: bool = False) -> None:
        records = self._store.records
        if front_may_change:
            self._front = pareto_front(records, self._space.goals)
            self._folder.prune(records, self._space.goals)
        on_front = {each.number for each in self._front}
        if front_may_change or has_new_row:
            self._folder.write_table(records, on_front)
        self._tracker.show(records, on_front)
        self._progress.show(records, self._front, self._coordinator.unstarted)

    def _show_next_steps(self, mlflow: str) -> None:
        space, coordinator = self._space, self._coordinator
        more = None
        if coordinator.is_out_of_time:
            self._terminal.say(f"The budget of {duration(space.settings.time or 0)} is spent.")
            more = f"--time {max(round((space.settings.time or 0) / 30), 2)}m"
        elif coordinator.exhaustion is not None:
            self._terminal.say(coordinator.exhaustion)
        elif space.trials < space.size:
            more = f"--trials {2 * max(space.trials, 1)}"
        browse = without_password(mlflow)
        if mlflow == tracking.DEFAULT_URI:
            browse = "mlflow ui"
        elif not browse.startswith("http"):
            browse = command("mlflow", "ui", "--backend-store-uri", browse)
        show_next_steps(self._terminal, self._front, self._folder, browse, more)


def train_on(
    cluster: Cluster,
    queue: TrialQueue,
    space: Space,
    store: Store,
    folder: RunFolder,
    terminal: Terminal,
    progress: Progress,
) -> None:
    """Work through `queue`. With nothing in it, Ray is not even started."""
    if not queue.has_work():
        return
    terminal.say(f"{'Joining' if cluster.address else 'Starting'} {cluster}…")
    with cluster.connected() as workforce:
        terminal.say(f"Workers: {workforce}")

        def make_job(record: Record) -> Job:
            return Job(
                config=record.candidate.config,
                task=space.task,
                data_digest=store.data_digest,
                use_gpu=workforce.use_gpu,
                is_final=store.is_final,
                checkpoint=folder.checkpoint(record.number),
                bundle=folder.bundle(record.number),
                builder_folders=space.builder_folders,
            )

        with Live(
            progress,
            console=terminal,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            run_trials(queue, make_job, workforce)


def require_success(queue: TrialQueue, records: Sequence[Record], folder: RunFolder) -> None:
    failure = queue.repeated_failure
    if failure is None and records and all(each.status == "failed" for each in records):
        failure = records[-1]
    if failure is not None:
        raise RunError(
            f"one trial after another failed. Trial {failure.number}: {failure.error}\n"
            f"The tracebacks are in {short_path(folder.log)}."
        )
