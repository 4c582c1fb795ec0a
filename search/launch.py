"""One launch of a search: runs its trials and keeps every view of the database current."""

from rich.live import Live

from polynas.config.document import to_yaml
from polynas.errors import RunError
from polynas.files import write_text
from search import tracking
from search.cluster import Cluster
from search.coordinator import Coordinator
from search.display import Progress, show_next_steps, show_outcome, trial_line
from search.folder import RunFolder
from search.records import Record, pareto_front
from search.space import Space
from search.store import Store
from search.terminal import Terminal
from search.text import command, short_path, without_password
from search.tuning import run_trials
from workers.trial import Job


class Launch:
    def __init__(
        self, space: Space, store: Store, folder: RunFolder, terminal: Terminal, mlflow: str | None
    ) -> None:
        self._space = space
        self._store = store
        self._folder = folder
        self._terminal = terminal
        self._mlflow = mlflow or tracking.DEFAULT_URI
        self._progress = Progress()
        self._front: list[Record] = []
        self._coordinator = Coordinator(space, store, self._on_change)
        client = tracking.connect(self._mlflow)
        self._tracker = tracking.Tracker(client, store.search_id, space.name, space.to_tree())

    def run(self, cluster: Cluster) -> list[Record]:
        """Train what is left to train, and return the front."""
        write_text(self._folder.space, to_yaml(self._space.to_tree()))
        ending = "FAILED"
        try:
            self._update_views(finished=True)
            if self._coordinator.has_work():
                self._train(cluster)
            self._require_success()
            ending = "FINISHED"
        except KeyboardInterrupt:
            ending = "KILLED"
            self._show_outcome()
            self._terminal.say("Interrupted. The same command continues the search.", "bold")
            raise
        finally:
            self._folder.write_table(self._store.records, self._front_numbers)
            if not self._tracker.close(ending):
                self._terminal.say(
                    f"MLflow could not be updated; {short_path(self._folder.log)} says why. "
                    "The same command brings it up to date.",
                    "yellow",
                )
        self._show_outcome()
        self._show_next_steps()
        return self._front

    @property
    def _front_numbers(self) -> set[int]:
        return {each.number for each in self._front}

    def _train(self, cluster: Cluster) -> None:
        self._terminal.say(f"{'Joining' if cluster.address else 'Starting'} {cluster}…")
        with cluster.connected() as workforce:
            self._terminal.say(f"Workers: {workforce}")

            def make_job(record: Record) -> Job:
                return Job(
                    config=record.candidate.config,
                    task=self._space.task,
                    data_digest=self._store.data_digest,
                    use_gpu=workforce.use_gpu,
                    checkpoint=self._folder.checkpoint(record.number),
                    bundle=self._folder.bundle(record.number),
                    builder_folders=self._space.builder_folders,
                )

            with Live(
                self._progress,
                console=self._terminal,
                refresh_per_second=2,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            ):
                run_trials(self._coordinator, make_job, workforce)

    def _on_change(self, record: Record) -> None:
        finished = record.status != "running"
        self._update_views(finished=finished)
        if finished:
            # A log has no live display, so there each line carries the progress.
            progress = "" if self._terminal.is_terminal else f"  [{self._progress.headline()}]"
            self._terminal.say(trial_line(record) + progress, "yellow" if record.error else None)
        elif not record.history:
            self._folder.write_table(self._store.records, self._front_numbers)

    def _update_views(self, *, finished: bool) -> None:
        records = self._store.records
        if finished:
            self._front = pareto_front(records, self._space.goals)
            self._folder.prune(records, self._space.goals)
            self._folder.write_table(records, self._front_numbers)
        self._tracker.show(records, self._front_numbers)
        self._progress.show(records, self._front, self._coordinator.unstarted)

    def _require_success(self) -> None:
        records = self._store.records
        failure = self._coordinator.repeated_failure
        if failure is None and records and all(each.status == "failed" for each in records):
            failure = records[-1]
        if failure is not None:
            raise RunError(
                f"one trial after another failed. Trial {failure.number}: {failure.error}\n"
                f"The tracebacks are in {short_path(self._folder.log)}."
            )

    def _show_outcome(self) -> None:
        show_outcome(self._terminal, self._store.records, self._front, self._folder)

    def _show_next_steps(self) -> None:
        space, exhaustion = self._space, self._coordinator.exhaustion
        if exhaustion is not None:
            self._terminal.say(exhaustion)
        browse = without_password(self._mlflow)
        if self._mlflow == tracking.DEFAULT_URI:
            browse = "mlflow ui"
        elif not browse.startswith("http"):
            browse = command("mlflow", "ui", "--backend-store-uri", browse)
        has_more = exhaustion is None and space.trials < space.size
        more = 2 * max(space.trials, 1) if has_more else None
        show_next_steps(self._terminal, self._front, self._folder, browse, more)
