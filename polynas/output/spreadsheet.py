"""CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[+-]+|[+-]\d*[.,]?\d+(e[+-]?\d+)?%?", re.IGNORECASE)  # such as -1


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return csv_line(columns) + "".join(csv_line(map(row.get, columns)) for row in rows)


def csv_line(values: Iterable[Any]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(_cell, values))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run it as a formula.
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula and not _HARMLESS.fullmatch(value) else value
