"""A run folder that a search, a finalize or an ablation holds open, and its training."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from polynas.cost.weightless import build_weightless
from polynas.errors import RunError
from polynas.output.terminal import Terminal, noise_to
from polynas.output.text import short_path
from search.cluster.connection import Cluster
from search.cluster.tune_executor import executor_on
from search.scheduling.scheduler import Scheduler
from search.session.loop import Session
from search.session.signals import run_until_signalled
from search.session.views import Views
from search.space.candidate import Candidate
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.starts import Starts
from search.study.store import Store
from workers.job import Job, code_digest
from workers.startup import make_runner
from workers.teaching import digest_of_teacher
from workers.users_code import UsersCode


@dataclass(frozen=True)
class Run:
    """Its phases are `opened`, then `train` or `train_all`, and then the command's own summary."""

    folder: RunFolder
    space: Space
    store: Store
    terminal: Terminal

    @classmethod
    @contextmanager
    def opened(
        cls, folder: RunFolder, database: Database, space: Space, digest: str, **options: Any
    ) -> Iterator["Run"]:
        """It holds the locks, and sends all noise to the log. `options` are the store's."""
        with (
            database.locked(),
            folder.locked(),
            closing(Store(database, folder, space, digest, **options)) as store,
            noise_to(folder.log) as terminal,
        ):
            yield cls(folder, space, store, terminal)

    def train_all(
        self, planned: Sequence[Candidate], cluster: Cluster, mlflow: str | None
    ) -> list[Record]:
        """Each to its end, unless it already is. Return their records."""
        wanted = {each.key for each in planned}
        begun = [each for each in self.store.records if each.candidate.key in wanted]
        self.train(Scheduler(planned, begun), cluster, mlflow)
        return [each for each in self.store.records if each.candidate.key in wanted]

    def train(self, scheduler: Scheduler, cluster: Cluster, mlflow: str | None) -> Views:
        """With nothing to train, Ray is not even started."""
        folder, space, store, terminal = self.folder, self.space, self.store, self.terminal
        views = Views(scheduler, space, store, folder, terminal, mlflow)
        session = Session(scheduler, store, views.show, terminal.warn)
        users_code, starts = UsersCode.in_folders(space.code_folders), Starts(folder, space.task)

        digest_of = cache(digest_of_teacher)

        def pinned(candidate: Candidate) -> str | None:
            if (teacher := candidate.config.train.teacher) is None or not candidate.epochs:
                return None
            store.pin_teacher(teacher, digest_of(teacher))
            return digest_of(teacher)

        def make_job(record: Record, resources: tuple[dict[str, float], ...]) -> Job:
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
                resources=resources,
                make_runner=make_runner,
                rungs=scheduler.rungs(record),
                part=scheduler.part_of(record),
                named=space.named_for_training(record.candidate),
                starts=starts.stored_for(record.candidate, executor.storage),
                teacher_digest=pinned(record.candidate),
                quality=space.goals.quality,
            )

        with views.until_ended():
            if session.wait_for_work():
                for each in store.records:  # before Ray starts
                    if each.is_unfinished:
                        pinned(each.candidate)
                needs = (views.retention.storage, space.task, store.data_digest)
                with (
                    executor_on(cluster, *needs, terminal, lambda: session.must_end) as executor,
                    views.live(),
                ):
                    run_until_signalled(partial(session.run, executor, make_job))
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
