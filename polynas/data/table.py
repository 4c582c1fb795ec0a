"""A table as columns of text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from polynas.data.groups import is_a_group
from polynas.data.source import Embedded


@dataclass(frozen=True, eq=False)
class Table:
    file: Path
    columns: dict[str, list[str]]
    lines: Sequence[int]  # the number by which people find each row
    embedded: dict[str, Sequence[Embedded]] = field(default_factory=dict)  # columns of files
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of a column, in order
    first_row: Sequence[str] = ()  # from which the names came
    sheet: str = ""
    lookups: Sequence[Path] = ()  # the other tables that it has columns from
    overlong: int | None = None  # a row with more cells than the header

    def headless(self) -> "Table":
        """As it is if its first row is no header. The columns are numbered from 1."""
        pairs = zip(self.first_row, self.columns.values(), strict=True)
        columns = {str(n): [first, *rest] for n, (first, rest) in enumerate(pairs, start=1)}
        return replace(self, columns=columns, lines=[min(self.lines, default=2) - 1, *self.lines])

    def joined_with(self, lookups: Sequence["Table"]) -> "Table":
        """With the columns of each table that has one row for each of its patients, or the like."""
        columns, sources = dict(self.columns), list[Path]()
        keys = (
            (x, key) for x in lookups for key in x.columns if key in columns and is_a_group(key)
        )
        for other, key in list(keys):
            rows = {value: row for row, value in enumerate(other.columns[key])}
            if len(rows) == len(other.lines) and rows.keys() >= set(columns[key]):
                sources.append(other.file)
                for name, values in other.columns.items():
                    columns.setdefault(name, [values[rows[x]] for x in columns[key]])
        return replace(self, columns=columns, lookups=sources)

    def where(self, row: int) -> str:
        return f"{self.file}, {f'{self.sheet}, ' * bool(self.sheet)}row {self.lines[row]}"


def as_text(value: Any) -> str:
    """A cell. A list of one stands for its item, and 3.0 for 3."""
    if isinstance(value, list):
        return json.dumps(value, default=str) if value[1:] else "".join(map(as_text, value))
    if value is None or value != value:
        return ""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = text.strip().strip("\ufeff\u200b\x1a").strip()
    # A whole number, quotes that a TSV has kept, or a mark that stops a spreadsheet computing it.
    found = re.fullmatch(r"""(-?\d+)\.0+|"([^"]*)"|'([-=+@].*)""", text)
    return found[found.lastindex or 0] if found else text
