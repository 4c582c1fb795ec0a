"""Writes the report's files: once, or again and again beside a running search."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from polynas.background import Background
from polynas.files import write_text
from search import late_imports
from search.report.data import ReportData
from search.report.effects import effects_of
from search.report.tables import effects_csv, front_table, summary_csv, summary_table
from search.study.folder import RunFolder

_SECONDS_BETWEEN_WRITES = 20
_SHARE_OF_TIME = 0.02  # at most, since the driver and perhaps a worker wait while it works
_SECONDS_TO_FINISH_WHEN_INTERRUPTED = 2

_log = logging.getLogger(__name__)


def write_report(data: ReportData, folder: RunFolder) -> list[Path]:
    """Return the files that belong in MLflow too."""
    with late_imports.ONE_AT_A_TIME:
        from search.output.pictures import save
        from search.report.page import render_page
        from search.report.picture import front_figure

    effects = effects_of(data.records, data.goals)
    write_text(folder.summary("csv"), summary_csv(data))
    write_text(folder.summary("tex"), summary_table(data))
    write_text(folder.effects, effects_csv(effects))
    write_text(folder.report, render_page(data, effects, folder))
    write_text(folder.front("tex"), front_table(data))
    figure = front_figure(data)
    for suffix in ("png", "pdf"):
        save(figure, folder.front(suffix))
    return [folder.report, folder.front("png")]


class Reporter:
    """The search hands it snapshots, and a thread writes the latest now and then."""

    def __init__(self, folder: RunFolder, publish: Callable[[list[Path]], None]) -> None:
        self._latest: ReportData | None = None
        self._written: ReportData | None = None
        self._folder, self._publish = folder, publish
        self._closing = threading.Event()

    def show(self, data: ReportData) -> None:
        self._latest = data

    @contextmanager
    def until_ended(self) -> Iterator[None]:
        """Unless the work inside is interrupted, the files end up with all of it."""
        writing = Background("report", self._keep_up)
        patience = None
        try:
            yield
        except KeyboardInterrupt:
            patience = _SECONDS_TO_FINISH_WHEN_INTERRUPTED
            raise
        finally:
            self._closing.set()
            writing.wait(patience)
            if patience is None:
                self._try_to_write()

    @property
    def is_current(self) -> bool:
        return self._written is self._latest

    def _keep_up(self) -> None:
        pause: float = _SECONDS_BETWEEN_WRITES
        while not self._closing.wait(pause):
            started = time.thread_time()
            self._try_to_write()
            pause = max(_SECONDS_BETWEEN_WRITES, (time.thread_time() - started) / _SHARE_OF_TIME)

    def _try_to_write(self) -> None:
        if (data := self._latest) is None or data is self._written:
            return
        try:
            self._publish(write_report(data, self._folder))
            self._written = data
        except Exception:  # a view is never worth a search
            _log.exception("The report could not be written.")
