"""A table as columns of text, and the readers of CSV and JSON lines."""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polynas.data.source import Embedded
from polynas.errors import InputError, cause_of
from polynas.text import decoded

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")

_MAX_BYTES = 2**30  # of text
_DELIMITERS = ",;\t|"
_ROWS_TO_JUDGE_BY = 50
_ROW_NUMBERS = re.compile(r"|unnamed: \d+|__index_level_\d+__", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    file: Path
    columns: dict[str, list[str]]
    lines: Sequence[int]  # the number by which people find each row
    embedded: dict[str, Sequence[Embedded]] = field(default_factory=dict)  # columns of files
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of a column, in order
    first_row: Sequence[str] = ()  # from which the names came

    def headless(self) -> "Table":
        """As it is if its first row is no header. The columns are numbered from 1."""
        pairs = zip(self.first_row, self.columns.values(), strict=True)
        columns = {str(n): [first, *rest] for n, (first, rest) in enumerate(pairs, start=1)}
        return Table(self.file, columns, [min(self.lines, default=2) - 1, *self.lines])

    def where(self, row: int) -> str:
        return f"{self.file}, row {self.lines[row]}"


def read_text_table(file: Path) -> Table:
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{file} is a workbook. Save its sheet as CSV.")
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of 1 GiB. Save it as Parquet.")
    text = decoded(file.read_bytes(), file)
    try:
        is_json = file.suffix.lower() in (".jsonl", ".ndjson", ".json")
        return _from_json(file, text) if is_json else _from_csv(file, text)
    except (csv.Error, RecursionError) as error:
        raise InputError(f"{file} cannot be read as a table: {cause_of(error)}.") from None


def as_text(value: Any) -> str:
    """A cell. A list of one stands for its item, and 3.0 for 3."""
    if isinstance(value, list):
        return (
            as_text(value[0])
            if len(value) == 1
            else json.dumps(value, default=str)
            if value
            else ""
        )
    if value is None or value != value:
        return ""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b\x1a").strip()
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def _from_json(file: Path, text: str) -> Table:
    records: dict[int, Any] = {}
    is_one_list = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_one_list else re.split(r"\r\n?|\n", text), start=1):
        try:
            if line.strip():
                parsed = json.loads(line)
                records |= dict(enumerate(parsed, start=1)) if is_one_list else {number: parsed}
        except ValueError as error:
            raise InputError(f"{file}, row {number} is not JSON: {cause_of(error)}.") from None
    if (odd := next((n for n, x in records.items() if not isinstance(x, dict)), None)) is not None:
        raise InputError(f"{file}, row {odd} is not an object with a key for each column.")
    names = dict.fromkeys(name for each in records.values() for name in each)
    columns = {name: [as_text(each.get(name)) for each in records.values()] for name in names}
    return Table(file, columns, list(records))


def _from_csv(file: Path, text: str) -> Table:
    def parsed(delimiter: str, quoting: Any = csv.QUOTE_MINIMAL) -> Any:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)

    def evenness(delimiter: str) -> tuple[int, int]:
        widths = list[int]()
        with suppress(csv.Error):  # under the wrong one, a quote may never close
            for row in itertools.islice(parsed(delimiter), _ROWS_TO_JUDGE_BY):
                widths += [len(row)] * (len(row) > 1)
        usual = max(widths, key=widths.count, default=0)
        return widths.count(usual), usual

    delimiter = max(_DELIMITERS + " " * (file.suffix.lower() == ".txt"), key=evenness)
    reader = parsed(delimiter)
    if '"' in text:
        # Common Voice's sentences have bare quotes, and one that stays open swallows rows.
        widths = Counter(map(len, filter(None, parsed(delimiter, csv.QUOTE_NONE))))
        if len(widths) == 1 and _loses_rows(parsed(delimiter), widths.total()):
            reader = parsed(delimiter, csv.QUOTE_NONE)
    rows = [(reader.line_num, cells) for row in reader if any(cells := list(map(as_text, row)))]
    # A title, a comment or Excel's "sep=;" above the header fills one cell.
    start = next(
        (n for n, (_, row) in enumerate(rows) if _is_a_header(row, rows[n + 1 : n + 2])), 0
    )
    if len(rows) < start + 2:
        return Table(file, {}, [])
    header = rows[start][1]
    body = [each for each in rows[start + 1 :] if each[1] != header]
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{file}, row {line} has more cells than the header. Put quotes around any text "
                f"with '{delimiter}' in it."
            )
    columns: dict[str, list[str]] = {}
    first_row = []
    for place, name in enumerate(header):
        values = [row[place] if place < len(row) else "" for _, row in body]
        if not _ROW_NUMBERS.fullmatch(name) or not all(x.isdecimal() or not x for x in values):
            columns[name if name and name not in columns else f"column {place + 1}"] = values
            first_row.append(name)
    return Table(file, columns, [line for line, _ in body], first_row=first_row)


def _loses_rows(reader: Iterable[list[str]], count: int) -> bool:
    try:
        return sum(map(bool, reader)) < count
    except csv.Error:  # a cell that is too long
        return True


def _is_a_header(row: list[str], following: list[tuple[int, list[str]]]) -> bool:
    filled = sum(map(bool, row))
    is_comment = row[0].startswith("#") and any(len(x) != len(row) for _, x in following)
    return filled > 1 and not is_comment
