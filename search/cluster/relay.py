"""Serves the run folder to workers through Ray, so that a cluster needs no shared disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from polynas.files import write_bytes
from workers.storage import Folder


class _FolderServer:
    """The actor on the driver's machine."""

    def __init__(self, path: Path) -> None:
        self._folder = Folder(path)

    def read(self, name: str) -> bytes | None:
        file = self._folder.path / name
        return file.read_bytes() if file.is_file() else None

    def write(self, name: str, data: bytes) -> None:
        write_bytes(self._folder.path / name, data)

    def children(self, folder: str) -> list[str]:
        return self._folder.children(folder)

    def remove(self, folder: str) -> None:
        self._folder.remove(folder)


@dataclass(frozen=True)
class Relay:
    path: Path
    server: Any

    def __str__(self) -> str:
        return f"{self.path} on the driver's machine"

    def download(self, name: str, file: Path) -> bool:
        if (data := self._ask("read", name)) is not None:
            write_bytes(file, data)
        return data is not None

    def upload(self, file: Path, name: str) -> None:
        self._ask("write", name, file.read_bytes())

    def children(self, folder: str) -> list[str]:
        return list(self._ask("children", folder))

    def remove(self, folder: str) -> None:
        self._ask("remove", folder)

    def _ask(self, method: str, *args: Any) -> Any:
        try:
            return ray.get(getattr(self.server, method).remote(*args))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None


@contextmanager
def relay_to(path: Path) -> Iterator[Relay]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
    server = ray.remote(_FolderServer).options(scheduling_strategy=here, **options).remote(path)
    try:
        yield Relay(path, server)
    finally:
        ray.kill(server)  # type: ignore[arg-type]
