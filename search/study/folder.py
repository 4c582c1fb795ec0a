"""A run folder: where things go in it, and who may write to it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from polynas.checksums import CHECKSUM, is_intact, with_checksum
from polynas.errors import InputError
from polynas.files import make_folder, remove_leftovers, write_text
from workers.storage import bundle_name

_LOCK, _OWNER = ".lock", ".search.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def at(cls, path: str | Path) -> "RunFolder":
        return cls(Path(path).expanduser().resolve())

    @classmethod
    def choose(cls, out: str | Path | None, name: str) -> "RunFolder":
        plain_name = (
            re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100].encode()[:250].decode(errors="ignore")
            or "search"
        )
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

    def summary(self, suffix: str) -> Path:
        """A row for each setting, as csv or tex."""
        return self.path / f"summary.{suffix}"

    @property
    def effects(self) -> Path:
        return self.path / "effects.csv"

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

    @property
    def has_results(self) -> bool:
        return self.owner is not None or self.table.exists() or (self.path / "models").exists()

    @property
    def owner(self) -> str | None:
        """The first id of the search whose files these are, if that is noted and readable."""
        try:
            note = dict(json.loads((self.path / _OWNER).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return str(note["id"]) if CHECKSUM in note and is_intact(note) else None

    def note_owner(self, first_id: str) -> None:
        if self.owner is None:
            write_text(
                self.path / _OWNER, json.dumps(with_checksum({"format_version": 1, "id": first_id}))
            )

    def bundle(self, number: int) -> Path:
        return self.path / bundle_name(number)

    def require_ours(self) -> None:
        """A search overwrites and deletes in its folder, so it must not adopt someone's files."""
        if self.holds_a_search:
            return
        files: tuple[Path, ...] = (
            self.space,
            self.table,
            self.report,
            *map(self.front, ("png", "pdf", "tex")),
        )
        files += (*map(self.summary, ("csv", "tex")), self.effects)
        for name in (*(each.name for each in files), "models", "checkpoints", "shared"):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder (it has no {self.database.name}), and a "
                    f"search would replace its {name}. Choose another with --out."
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
            for pattern in ("shared/", "models/*/", "checkpoints/*/", "final/models/*/"):
                for each in self.path.glob(pattern):
                    remove_leftovers(each)
            yield
