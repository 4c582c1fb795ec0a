"""Keeps all that follows from the record current: terminal, files, models and MLflow."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rich.live import Live

from polynas.output.terminal import Terminal
from polynas.output.text import short_path
from search.report.data import ReportData, outside_help
from search.report.writer import Reporter
from search.scheduling.scheduler import Scheduler
from search.space.space import Space
from search.study.artifacts import Retention
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.settings import Setting, pareto_front, settings_of, trial_numbers
from search.study.store import Store
from search.tracking.client import DEFAULT_URI, Subject
from search.tracking.tracker import Tracker
from search.views.progress import Progress, trial_line
from search.views.table import TrialTable


class Views:
    """Final trainings have no front and no trials.csv, and all keep their models."""

    def __init__(
        self,
        scheduler: Scheduler,
        space: Space,
        store: Store,
        folder: RunFolder,
        terminal: Terminal,
        mlflow: str | None,
    ) -> None:
        self._scheduler, self._goals, self._store = scheduler, space.goals, store
        self._folder, self._terminal = folder, terminal
        tree, classes, others = space.to_tree(), space.task.facts.classes, store.read_other_half()
        self.report = ReportData(tree, classes, others, others, store.sizes)
        published_on = None if outside_help(tree) else (space.task.data.name, classes)
        subject = Subject(store.search_id, space.name, tree, published_on, folder)
        if store.is_final:
            folder, searched = folder.final, store.search_id.removesuffix("-final")
            subject = Subject(store.search_id, f"{space.name}-final", tree, None, folder, searched)
        self.retention = Retention(folder, store.artifacts, store.search_id)
        self._table, self._progress = TrialTable(folder.table), Progress(scheduler.deadline)
        self.tracker = Tracker(mlflow or DEFAULT_URI, subject)
        self._reporter = Reporter(self._folder, self.tracker.attach)
        self._statuses = {each.number: each.status for each in store.records}
        self.front: list[Setting] = []
        # The report has a view of the first of these, and `export --he` chooses from the second.
        self._fronts_by: dict[str, list[Setting]] = {"he_compatible": [], "he_runnable": []}
        self._always_kept: list[Record] = []
        self._has_seeds = False

    @contextmanager
    def until_ended(self) -> Iterator[None]:
        with self.tracker.until_ended(self._terminal, self._folder), self._reporter.until_ended():
            self._take_in(self._store.records)
            self._update(with_table=True)
            try:
                yield
            finally:
                self._update(with_table=True)
        if not self._reporter.is_current:
            log = short_path(self._folder.log)
            self._terminal.warn(f"The report could not be written; see {log}.")

    def live(self) -> Live:
        return Live(
            self._progress,
            console=self._terminal,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def show(self, record: Record) -> None:
        is_news = self._statuses.get(record.number) != record.status
        self._statuses[record.number] = record.status
        if not record.is_unfinished:
            self._take_in([record])
        self._update(with_table=is_news)
        if is_news and record.status != "running":
            # A log has no live display, so there each line carries the progress.
            progress = "" if self._terminal.is_terminal else f"  [{self._progress.headline()}]"
            is_fault = record.status not in ("complete", "stopped")
            self._terminal.say(trial_line(record) + progress, "yellow" if is_fault else None)

    def _take_in(self, ended: Sequence[Record]) -> None:
        """What has left a front returns only by another seed, so few trials need comparing."""
        self._has_seeds |= any(each.candidate.setting for each in ended)
        if self._store.is_final:
            self._always_kept += ended
        else:
            settings = settings_of(self._store.records if self._has_seeds else ended)
            self._always_kept += [each for each in ended if each.is_baseline]
            if self._has_seeds:  # another seed may yet put any setting on the front
                self.front, self._fronts_by = [], {quality: [] for quality in self._fronts_by}
            self.front = pareto_front([*self.front, *settings], self._goals)
            for quality, front in self._fronts_by.items():
                having = [each for each in settings if getattr(each.candidate.costs, quality)]
                front[:] = pareto_front(front + having, self._goals)
        fronts = itertools.chain(self.front, *self._fronts_by.values())
        kept = [*self._always_kept, *(run for each in fronts for run in each.runs)]
        kept += [each.first for each in settings_of(self._store.records)] if self._has_seeds else []
        self.retention.keep(self._store.records, kept)

    def _update(self, *, with_table: bool) -> None:
        records, on_front = tuple(self._store.records), trial_numbers(self.front)
        if self._store.is_final:
            self.report = replace(self.report, finals=records)
        else:
            self.report = replace(self.report, records=records)
            if with_table:
                self._table.write(records, on_front)
        self._reporter.show(self.report)
        self.tracker.show(records, on_front)
        self._progress.show(records, self.front, self._scheduler.unstarted)
