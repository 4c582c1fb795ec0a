"""Puts a session together, from a scheduler, a cluster and the views, and runs it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from polynas.cost.weightless import build_weightless
from polynas.errors import RunError
from search.cluster.connection import Cluster
from search.cluster.tune_executor import executor_on
from search.output.terminal import Terminal
from search.output.text import short_path
from search.scheduling.scheduler import Scheduler
from search.session.loop import Session
from search.session.views import Views
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.store import Store
from workers.job import Job, code_digest
from workers.startup import make_runner
from workers.users_code import UsersCode


def run_session(
    scheduler: Scheduler,
    space: Space,
    store: Store,
    folder: RunFolder,
    cluster: Cluster,
    terminal: Terminal,
    mlflow: str | None,
) -> Views:
    """With nothing to train, Ray is not even started."""
    views = Views(scheduler, space, store, folder, terminal, mlflow)
    session = Session(scheduler, store, views.show, terminal.warn)
    users_code = UsersCode.in_folders(space.code_folders)

    def make_job(record: Record, bundles: tuple[dict[str, float], ...]) -> Job:
        model, carried = record.candidate.config.model, UsersCode()
        if model.users_code:
            # Building it imports all that it needs, which a continued search may not have done.
            build_weightless(model, space.task.input_shape, space.task.facts.classes)
            carried = users_code.gather(model.users_code)
        return Job(
            number=record.number,
            config=record.candidate.config.to_tree(),
            task=space.task,
            data_digest=store.data_digest,
            code_digest=code_digest(),
            is_final=store.is_final,
            storage=executor.storage,
            users_code=carried,
            bundles=bundles,
            make_runner=make_runner,
            rungs=scheduler.rungs(record),
        )

    with views.until_ended():
        if session.wait_for_work():
            needs = (views.retention.storage, space.task, store.data_digest)
            with (
                executor_on(cluster, *needs, terminal, lambda: session.must_end) as executor,
                views.live(),
                _noting_signals() as interrupted,
            ):
                session.run(executor, make_job, interrupted.is_set)
        session.close()
        views.retention.finish()
        _require_success(session, store, folder)
    return views


def _require_success(session: Session, store: Store, folder: RunFolder) -> None:
    failure, records = session.faults.repeated_failure, store.records
    if failure is None and records and all(each.status == "failed" for each in records):
        failure = records[-1]
    if failure is not None:
        raise RunError(
            f"one trial after another failed. Trial {failure.number}: {failure.error}\n"
            f"The tracebacks are in {short_path(folder.log)}."
        )


@contextmanager
def _noting_signals() -> Iterator[threading.Event]:
    """Let the first Ctrl-C or SIGTERM end the loop between two writes. A second acts at once."""
    noted = threading.Event()

    def note(*_: Any) -> None:
        if noted.is_set():
            raise KeyboardInterrupt
        noted.set()

    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {each: signal.signal(each, note) for each in signals}
    try:
        yield noted
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
