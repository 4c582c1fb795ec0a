"""The real session, samplers and database, in this process, with trainings that follow a script."""

import math
from collections import defaultdict
from types import SimpleNamespace

from search.scheduling.searching import SearchScheduler
from search.session.loop import Session
from search.space.space import Space, read_space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.store import Store
from tests.search.in_process import Cores, InProcessExecutor

MODEL = {
    "widths": [8],
    "blocks": {"min": 1, "max": 3},
    "width_scale": {"min": 0.5, "max": 2, "step": 0.25},  # rounds to four distinct widths
    "he": {"values": [False, True]},
    "phi": {"values": ["ibn", "batch"]},  # three of these four combinations are the same
}
DISTINCT = 3 * 4 * 2
RATES = {"model": {"widths": [4]}, "train": {"epochs": 10, "lr": {"min": 0.01, "max": 1}}}


def larger_is_better(record):
    return 1 - 100 / record.candidate.costs.params


def in_turn(*outcomes):
    return lambda record: outcomes[record.number]


class Simulation:
    """A script gives a trial's final accuracy, or a status, or raises to kill its worker."""

    def __init__(self, sampler="random", trials=100, digest="digest", earlier=(), **tree):
        tree = {"data": "digits", "model": MODEL, "search": {"sampler": sampler}, **tree}
        self.space = Space(read_space(tree, trials=trials))
        self.store = Store(Database.of(RunFolder.at(".")), RunFolder.at("."), self.space, digest)
        self.records = self.store.records
        deadline = self.store.origin + (self.space.settings.time or math.inf)
        self.scheduler = SearchScheduler(
            self.space, self.records, deadline, earlier, has_ended=self.store.has_ended
        )
        self.changes, self.warnings, self.starts = [], [], defaultdict(int)
        self.on_change = self.on_epoch = lambda record: None
        self.session = Session(self.scheduler, self.store, self._changed, self.warnings.append)

    def run(self, script=larger_is_better, at_once=1, by_epoch=False, until=lambda: False, on=None):
        """Unless `by_epoch`, one report ends a trial. `until` interrupts it, as Ctrl-C would."""

        def advance(record):
            record = self.records[record.number]
            outcome, total = script(record), record.candidate.config.train.epochs
            if isinstance(outcome, str):
                return {"status": outcome, "history": [], "error": "as the script says"}
            self.on_epoch(record)
            epoch, rungs = (
                len(record.history) + 1 if by_epoch else total,
                self.scheduler.rungs(record),
            )
            is_read = not rungs or epoch in (*rungs, total)
            accuracy = outcome * (epoch / total) ** 0.1 if is_read else None
            history = [*record.history, {"epoch": epoch, "val_accuracy": accuracy, "seconds": 1.0}]
            status = "complete" if epoch == total else "running"
            return {"status": status, "history": history, "error": None}

        runner = SimpleNamespace(advance=advance, release=lambda: None)

        def make_job(record, resources):
            self.starts[record.number] += 1
            return SimpleNamespace(
                number=record.number, resources=resources, make_runner=lambda: runner
            )

        try:
            self.session.run(on or InProcessExecutor(Cores(at_once), None), make_job, until)
            self.session.close()
        except KeyboardInterrupt:
            pass
        return self

    @property
    def identities(self):
        return [each.candidate.config.identity for each in self.records]

    @property
    def statuses(self):
        return [each.status for each in self.records]

    def _changed(self, record):
        self.changes.append(record)
        self.on_change(record)
