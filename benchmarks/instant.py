"""Trials that train nothing and import no torch, for measuring the driver and the scheduling."""

import random
import time
from pathlib import Path

from workers.job import Job
from workers.results import Epoch, Report
from workers.storage import Folder


class InstantRunner:
    """If the run folder has a file `meeting/expected`, that many ranks wait for one another."""

    _rank = 0

    def host(self, address: str) -> int:
        return 0

    def join(
        self, address: str, host: str, port: int, rank: int, ranks: int, gpu: int | None
    ) -> None:
        self._rank = rank

    def advance(self, job: Job) -> Report:
        if isinstance(job.storage, Folder) and (meeting := job.storage.path / "meeting").exists():
            _meet(meeting, f"{job.number}.{self._rank}")
        accuracy = random.Random(job.number).uniform(0.5, 0.9)
        epoch = Epoch(
            epoch=1, train_loss=1.0, val_accuracy=accuracy, lr=0, seconds=0, time=time.time()
        )
        return Report(status="complete", history=[epoch], error=None)

    def release(self) -> None:
        pass


def _meet(folder: Path, name: str) -> None:
    (folder / name).touch()
    expected = int((folder / "expected").read_text())
    while len(list(folder.glob("*.*"))) < expected:
        time.sleep(0.5)
