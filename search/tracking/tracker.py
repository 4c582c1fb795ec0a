"""Keeps MLflow current from a thread, so that trials never wait for it."""

import logging
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from polynas.background import Background
from polynas.errors import cause_of
from polynas.output.terminal import Terminal
from polynas.output.text import command, short_path, without_password
from search import late_imports
from search.study.folder import RunFolder
from search.study.records import Record
from search.tracking.client import DEFAULT_URI, Subject, anchored, connect, damage_of
from search.tracking.front_view import PAGE, address_of

if TYPE_CHECKING:
    from search.tracking.mirror import Mirror

# Importing MLflow and making its database take seconds of a core that starting workers need.
_SECONDS_BEFORE_FIRST_PASS = 20
_SECONDS_BETWEEN_PASSES = 3
_SECONDS_TO_CLOSE_WHEN_INTERRUPTED = 4

_log = logging.getLogger(__name__)


class Tracker:
    def __init__(self, uri: str, subject: Subject) -> None:
        if uri != DEFAULT_URI:
            connect(uri)  # a mistake in it is refused now, before any work
        self._given_uri, self._fault = uri, ""
        self._uri, self._subject = anchored(uri), subject
        self._attachments: Sequence[Path] = ()
        self._attached: Sequence[Path] = ()
        self._mirror: Mirror | None = None
        self._latest: tuple[Sequence[Record], Collection[int]] = ((), ())
        self._closing = threading.Event()
        self._final_state = "FAILED"
        self._is_behind = self._has_everything = False
        self._syncing = Background("mlflow", self._keep_up)

    def show(self, records: Sequence[Record], front: Collection[int]) -> None:
        self._latest = (tuple(records), front)

    def attach(self, files: list[Path]) -> None:
        """Have the parent run hold these, as they are now or later."""
        self._attachments = files

    @contextmanager
    def until_ended(self, terminal: Terminal, folder: RunFolder) -> Iterator[None]:
        """End the parent run in the way that the work inside ends."""
        state = "FAILED"
        try:
            yield
            state = "FINISHED"
        except KeyboardInterrupt:
            state = "KILLED"
            terminal.say("\nInterrupted. The same command continues from here.", "bold")
            raise
        finally:
            if not self.close(state):
                terminal.warn(self._advice(folder))

    def browsing(self, folder: RunFolder) -> str:
        """How to see the front in MLflow."""
        uri = without_password(self._given_uri)
        if uri.startswith("http"):
            page = address_of(self._mirror.experiment, shared=True) if self._mirror else ""
            return f"{uri.rstrip('/')}/{page}"
        serve = command("polynas", "ui", folder.path, *["--mlflow", uri] * (uri != DEFAULT_URI))
        return f"{serve}    # http://127.0.0.1:5000{PAGE}{self._subject.search_id}"

    def _advice(self, folder: RunFolder) -> str:
        if (damage := damage_of(self._uri)) is not None:
            return f"MLflow has none of this: {damage}"
        if not self._fault:
            return "MLflow is behind. The same command brings it up to date."
        return (
            f"MLflow is behind: {self._fault}; see {short_path(folder.log)}. "
            "Once that is put right, the same command brings it up to date."
        )

    def close(self, state: str) -> bool:
        """End the parent run in MLflow's `state`. Return whether MLflow has everything."""
        self._final_state = state
        self._closing.set()
        self._syncing.wait(_SECONDS_TO_CLOSE_WHEN_INTERRUPTED if state == "KILLED" else None)
        return self._has_everything

    def _keep_up(self) -> None:
        self._closing.wait(_SECONDS_BEFORE_FIRST_PASS)
        while not self._closing.is_set():
            self._try_to_sync(None)
            self._closing.wait(_SECONDS_BETWEEN_PASSES)
        self._has_everything = self._try_to_sync(self._final_state)

    def _try_to_sync(self, final_state: str | None) -> bool:
        try:
            with late_imports.ONE_AT_A_TIME:
                from search.tracking.mirror import Mirror
            mirror = self._mirror = self._mirror or Mirror(self._uri, self._subject)
            mirror.show(*self._latest)
            if (files := self._attachments) is not self._attached:
                for file in files:
                    mirror.attach(file)
                self._attached = files
            if final_state == "FINISHED":  # only now, since the front changes all the time
                records, front = self._latest
                is_final = self._subject.searched is not None
                mirror.add_models(
                    [x.number for x in records if is_final or x.is_baseline or x.number in front]
                )
            if final_state is not None:
                mirror.end(final_state)
        except Exception as error:
            if not self._is_behind:  # an outage of days must not fill the log
                _log.warning("MLflow is behind: %s", without_password(str(error)))
            self._is_behind, self._fault = True, without_password(cause_of(error))[:200]
            self._mirror = None  # a write may have half arrived, so look again
            return False
        self._is_behind = False
        return True
