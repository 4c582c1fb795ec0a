"""A run folder: where things go in it, who may write to it, and what it keeps."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polynas.errors import InputError
from polynas.files import make_folder, remove, write_text
from search.records import Record, pareto_front
from search.space.goals import METRICS, Goals

_FIXED_COLUMNS = ("trial", "status", "baseline", "epochs", "seconds", "on_front", *METRICS)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LOCK = ".lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def choose(cls, out: str | Path | None, name: str) -> "RunFolder":
        plain_name = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "search"
        return cls(Path(out or Path("runs") / plain_name).expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.path / "study.db"

    @property
    def space(self) -> Path:
        return self.path / "space.yaml"

    @property
    def table(self) -> Path:
        return self.path / "trials.csv"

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

    def bundle(self, number: int) -> Path:
        return self.path / "models" / str(number)

    def checkpoint(self, number: int) -> Path:
        return self.path / "checkpoints" / str(number) / "state.safetensors"

    def require_ours(self) -> None:
        """A search overwrites and deletes in its folder, so it must not adopt someone's files."""
        if self.database.exists():
            return
        for name in (self.space.name, self.table.name, "models", "checkpoints"):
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

    def write_table(self, records: Sequence[Record], front: Collection[int]) -> None:
        write_csv(self.table, *tabulate(records, front))

    def prune(self, records: Sequence[Record], goals: Goals) -> None:
        """Keep the models of the front, of the encryptable models' front, and of baselines."""
        encryptable = [each for each in records if each.candidate.costs.he_compatible]
        fronts = pareto_front(records, goals) + pareto_front(encryptable, goals)
        baselines = [each for each in records if each.is_baseline]
        self._drop("models", records, kept=fronts + baselines)
        self.drop_checkpoints(records)

    def drop_checkpoints(self, records: Sequence[Record]) -> None:
        self._drop("checkpoints", records, kept=[])

    def _drop(self, name: str, records: Sequence[Record], kept: Sequence[Record]) -> None:
        finished = {str(each.number) for each in records if not each.is_unfinished}
        unwanted = finished - {str(each.number) for each in kept}
        for path in (self.path / name).glob("*"):
            if path.name in unwanted:
                remove(path)


def write_csv(file: Path, columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    write_text(file, text.getvalue())


def tabulate(
    records: Sequence[Record], front: Collection[int]
) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and rows of trials.csv."""
    rows = [
        {
            "trial": record.number,
            "status": record.status,
            "baseline": record.candidate.baseline,
            "epochs": len(record.history),
            "seconds": round(record.seconds, 2),
            "on_front": record.number in front,
            **record.metrics,
            **record.candidate.searched,
        }
        for record in records
    ]
    return list(dict.fromkeys([*_FIXED_COLUMNS, *(key for row in rows for key in row)])), rows


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run it as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
