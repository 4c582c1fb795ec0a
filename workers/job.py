"""All that a worker is told. Torch stays out of here, for a process that only passes it on."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polynas
from polynas.config.datasets import Task
from workers.results import Report
from workers.sharing.plans import Part
from workers.storage import Storage
from workers.users_code import UsersCode


class Runner(Protocol):
    """Trains one job after another, in one process."""

    def host(self, address: str) -> int:
        """Open a meeting point for ranks at this machine's `address`, and return its port."""

    def join(
        self, address: str, host: str, port: int, rank: int, ranks: int, gpu: int | None
    ) -> None:
        """`gpu` is this rank's place among the GPUs that its process sees."""

    def advance(self, job: "Job") -> Report:
        """Train an epoch, all ranks together. If the last is not stored yet, only try that."""

    def release(self) -> None:
        """Let go of the current training."""


@dataclass(frozen=True)
class Job:
    number: int
    config: dict[str, Any]  # as a tree, since a family's keys come with its network, and torch
    task: Task
    data_digest: str
    code_digest: str
    is_final: bool
    storage: Storage
    users_code: UsersCode
    resources: tuple[dict[str, float], ...]  # what each rank reserves
    make_runner: Callable[[], Runner]
    rungs: tuple[int, ...] = ()  # the epochs after which it may be paused
    part: Part | None = None
    named: tuple[str, ...] = ()  # the keys of `train` that the space writes, which a part keeps
    starts: tuple[str, ...] = ()  # the stored weights that it begins with, for each fold or for all
    teacher_digest: str | None = None
    quality: str = "accuracy"  # that the search goes by

    @property
    def use_gpu(self) -> bool:
        return "GPU" in self.resources[0]

    @property
    def ranks(self) -> int:
        return len(self.resources)


@functools.cache
def code_digest() -> str:
    """Of the source that a worker runs. A version number would miss an edited checkout."""
    digest = hashlib.sha256()
    for package in (Path(polynas.__file__).parent, Path(__file__).parent):
        for file in sorted([*package.rglob("*.py"), *package.rglob("cpp/*")]):
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
