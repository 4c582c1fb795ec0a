"""One launch of a search: runs its trials and keeps every view of the database current."""

from collections.abc import Sequence
from dataclasses import replace

from polynas.config.document import to_yaml
from polynas.files import write_text
from search.cluster.connection import Cluster
from search.cluster.dispatch import require_success, train_on
from search.output.terminal import Terminal
from search.output.text import command, duration, short_path, without_password
from search.report.findings import Findings
from search.report.verdict import verdict
from search.report.writer import Reporter
from search.scheduling.coordinator import Coordinator
from search.space.space import Space
from search.study.artifacts import Keeper
from search.study.folder import RunFolder
from search.study.records import Record, pareto_front
from search.study.store import Store
from search.tracking.client import DEFAULT_URI, Subject
from search.tracking.tracker import Tracker
from search.views.outcome import show_next_steps, show_outcome
from search.views.progress import Progress, trial_line
from search.views.table import TrialTable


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
        self._coordinator = Coordinator(
            space, store, self._on_change, earlier, started, terminal.warn
        )
        self._progress = Progress(self._coordinator.deadline)
        self._keeper = Keeper(folder, store.artifacts, store.search_id)
        self._table = TrialTable(folder.table)
        self._front: list[Record] = []
        self._encryptable_front: list[Record] = []
        self._baselines: list[Record] = []

    def run(self, cluster: Cluster, mlflow: str) -> list[Record]:
        """Train what is left to train, and return the front."""
        space, store, folder, terminal = self._space, self._store, self._folder, self._terminal
        tree, classes = space.to_tree(), space.task.facts.classes
        findings = Findings(tree, classes, (), store.read_other_half(), store.split_sizes)
        subject = Subject(store.search_id, space.name, tree, (space.task.data.name, classes))
        self._tracker = Tracker(mlflow, subject)
        self._reporter = Reporter(findings, folder, self._tracker.attach)
        write_text(folder.space, to_yaml(tree))
        with self._tracker.until_ended(terminal, folder), self._reporter.until_ended():
            self._update_fronts(store.records)
            self._update_views(has_new_row=True)
            try:
                train_on(
                    cluster, self._coordinator, space, store, self._keeper, terminal, self._progress
                )
                self._coordinator.close()
            finally:
                self._update_fronts([])
                self._update_views(has_new_row=True)
            self._keeper.require_all_kept()
            require_success(self._coordinator, store.records, folder)
        show_outcome(terminal, store.records, self._front, folder)
        if self._front:
            terminal.say(" ".join(verdict(replace(findings, records=store.records))[0]), "bold")
        if not self._reporter.is_current:
            terminal.warn(f"The report could not be written; see {short_path(folder.log)}.")
        self._show_next_steps(mlflow)
        return self._front

    def _on_change(self, record: Record) -> None:
        has_ended = record.status != "running"
        if has_ended:
            self._update_fronts([record])
        self._update_views(has_new_row=has_ended or not record.history)
        if has_ended:
            # A log has no live display, so there each line carries the progress.
            progress = "" if self._terminal.is_terminal else f"  [{self._progress.headline()}]"
            is_fault = record.status not in ("complete", "stopped")
            self._terminal.say(trial_line(record) + progress, "yellow" if is_fault else None)

    def _update_fronts(self, newcomers: Sequence[Record]) -> None:
        """What has left a front never returns to it, so only its members need comparing."""
        goals = self._space.goals
        encryptable = [each for each in newcomers if each.candidate.costs.he_compatible]
        self._front = pareto_front([*self._front, *newcomers], goals)
        self._encryptable_front = pareto_front([*self._encryptable_front, *encryptable], goals)
        self._baselines += [each for each in newcomers if each.is_baseline]
        kept = [*self._front, *self._encryptable_front, *self._baselines]
        self._keeper.keep(self._store.records, kept)

    def _update_views(self, *, has_new_row: bool) -> None:
        records, on_front = self._store.records, {each.number for each in self._front}
        if has_new_row:
            self._table.write(records, on_front)
        self._tracker.show(records, on_front)
        self._reporter.show(records)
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
        if mlflow == DEFAULT_URI:
            browse = "polynas ui"
        elif not browse.startswith("http"):
            browse = command("polynas", "ui", "--mlflow", browse)
        show_next_steps(self._terminal, self._front, self._folder, browse, more)
