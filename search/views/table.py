"""trials.csv."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from polynas.files import write_text
from polynas.output.spreadsheet import csv_line
from search.space.goals import ACCURACY, COSTS, RUNNABLE, SCORES
from search.study.records import Record

_FIXED_COLUMNS = (
    *("trial", "status", "baseline", "epochs", "seconds", "on_front"),
    *(ACCURACY, *COSTS, RUNNABLE, *SCORES[1:]),
)


class TrialTable:
    """It remembers each line, so a rewrite takes no longer as the search grows."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._columns = dict.fromkeys(_FIXED_COLUMNS)
        self._shown: list[tuple[Record, bool]] = []
        self._lines: list[str] = []

    def write(self, records: Sequence[Record], front: Collection[int]) -> None:
        new = {key: None for each in records[len(self._lines) :] for key in _row(each, ())}
        if not new.keys() <= self._columns.keys():
            self._columns, self._shown, self._lines = self._columns | new, [], []
        for number, record in enumerate(records):
            shown = self._shown[number : number + 1]
            if not shown or shown[0][0] is not record or shown[0][1] != (number in front):
                self._shown[number : number + 1] = [(record, number in front)]
                self._lines[number : number + 1] = [
                    csv_line(map(_row(record, front).get, self._columns))
                ]
        write_text(self._file, csv_line(self._columns) + "".join(self._lines))


def tabulate(
    records: Sequence[Record], front: Collection[int]
) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and rows of trials.csv."""
    rows = [_row(record, front) for record in records]
    return list(dict.fromkeys([*_FIXED_COLUMNS, *(key for row in rows for key in row)])), rows


def _row(record: Record, front: Collection[int]) -> dict[str, Any]:
    return {
        "trial": record.number,
        "status": record.status,
        "baseline": record.candidate.baseline,
        "epochs": record.epochs,
        **({"weights": record.candidate.weights} if record.candidate.part else {}),
        "seconds": round(record.seconds, 2),
        "on_front": record.number in front,
        **record.metrics,
        **record.candidate.searched,
    }
