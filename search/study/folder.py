"""A run folder: where things go in it, and who may write to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from polynas.errors import InputError
from polynas.files import make_folder
from workers.storage import bundle_name

_LOCK = ".lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> "RunFolder":
        return cls(Path(path).expanduser().resolve())

    @classmethod
    def choose(cls, out: str | Path | None, name: str) -> "RunFolder":
        plain_name = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "search"
        return cls.at(out or Path("runs") / plain_name)

    @property
    def database(self) -> Path:
        return self.path / "study.db"

    @property
    def database_note(self) -> Path:
        """In place of `database`, for a search on a database server."""
        return self.path / "study.json"

    @property
    def space(self) -> Path:
        return self.path / "space.yaml"

    @property
    def table(self) -> Path:
        return self.path / "trials.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def front(self, suffix: str) -> Path:
        """The front for a paper, as png, pdf or tex."""
        return self.path / f"front.{suffix}"

    @property
    def log(self) -> Path:
        return self.path / "search.log"

    @property
    def final(self) -> "RunFolder":
        """Where `finalize` keeps its models and checkpoints."""
        return RunFolder(self.path / "final")

    @property
    def final_table(self) -> Path:
        return self.path / "final.csv"

    @property
    def holds_a_search(self) -> bool:
        return self.database.exists() or self.database_note.exists()

    def bundle(self, number: int) -> Path:
        return self.path / bundle_name(number)

    def require_ours(self) -> None:
        """A search overwrites and deletes in its folder, so it must not adopt someone's files."""
        if self.holds_a_search:
            return
        files = (self.space, self.table, self.report, *map(self.front, ("png", "pdf", "tex")))
        for name in (*(each.name for each in files), "models", "checkpoints"):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder, and a search would replace its {name}. "
                    "Choose another with --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        make_folder(self.path)
        try:
            held = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout:
            raise InputError(
                f"another search or finalize is running in {self.path}. "
                "Wait for it, or choose another --out."
            ) from None
        with held:
            yield
