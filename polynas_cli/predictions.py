"""Prints what `predict`, `he predict` and `he decrypt` found."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polynas.errors import InputError
from polynas.output.spreadsheet import as_csv
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import percent


@dataclass
class Predictions:
    top: int
    as_csv: bool
    as_json: bool
    key: str = "file"  # the column that says which input a row is
    rows: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.as_csv and self.as_json:
            raise InputError("give either --csv or --json, not both.")

    def add(
        self,
        which: object,
        outputs: ArrayLike,
        classes: Sequence[str],
        reason: str | None,
        **more: Any,
    ) -> None:
        """`more` shows only in JSON."""
        self.top, ranking = min(self.top, len(classes)), list[str | float]()
        if reason is None:
            weights = np.exp((scores := np.asarray(outputs, float).ravel()) - scores.max())
            for label in np.argsort(-scores, kind="stable")[: self.top]:
                ranking += (classes[label], round(float(weights[label] / weights.sum()), 6))
        row = dict.fromkeys(self._columns) | dict(zip(self._columns[1:], ranking, strict=False))
        self.rows.append(row | {self.key: which, "reason": reason} | more)

    def show(self) -> None:
        if self.as_json:
            print(json.dumps(self.rows, indent=2))
        elif self.as_csv:
            print(as_csv(self._columns, self.rows), end="")
        elif self.rows:
            self._show_table()

    @property
    def _columns(self) -> list[str]:
        places = ["", *(f"_{place}" for place in range(2, self.top + 1))]
        ranking = (name + place for place in places for name in ("class", "probability"))
        return [self.key, *ranking, "reason"]

    def _show_table(self) -> None:
        columns = self._columns[: None if any(row["reason"] for row in self.rows) else -1]
        cells = [[_cell(name, row[name]) for name in columns] for row in self.rows]
        text = [each for each in columns if not each.startswith("probability")]
        terminal = Terminal()
        terminal.print(make_table(columns, cells, text))
        tally = Counter(_cell("class", row["class"]) for row in self.rows)
        if len(tally) < len(self.rows):
            counts = (f"{count:,} × {name}" for name, count in tally.most_common())
            terminal.say("\nIn all: " + ", ".join(counts))


def _cell(column: str, value: Any) -> str:
    if column.startswith("probability"):
        return percent(value)
    return str(value) if value is not None else "(none)" if column == "class" else ""
