"""Reads tables from CSV, a list, JSON lines, Parquet or a workbook."""

import csv
import io
import re
import statistics
from pathlib import Path
from typing import Any

from polynas.charsets import decoded
from polynas.data.questions import question
from polynas.data.table import Table, as_text
from polynas.errors import InputError, cause_of

_WORKBOOKS, _JSON = (".xlsx", ".xlsm", ".xls", ".ods"), (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", *_WORKBOOKS)

_MAX_BYTES = 2**30
_ROWS_TO_JUDGE_BY = 100
_SPACE_AFTER_A_PATH = r"\s+(?!.{0,200}(?:/|\.[A-Za-z]\w{2,3}\b))"  # a path may have spaces in it
_ROW_NUMBERS = re.compile(r"|unnamed: \d+|__index_level_\d+__", re.IGNORECASE)


def read_tables(file: Path, encoding: str) -> list[Table]:
    """A workbook has one for each sheet."""
    import pandas  # late, since it is slow to load

    from polynas.data.parquet import read_parquet

    if (suffix := file.suffix.lower()) == ".parquet":
        return [read_parquet(file)]
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of 1 GiB. Save it as Parquet.")
    text = "" if suffix in _WORKBOOKS else _text_of(file, encoding)
    as_written = {"header": None, "dtype": object, "keep_default_na": False}
    try:
        if suffix in _WORKBOOKS:
            sheets = pandas.read_excel(file, None, engine="calamine", **as_written)
            return [_table_of(file, x.to_numpy().tolist(), name) for name, x in sheets.items()]
        if suffix in _JSON:
            in_lines = not text.lstrip().startswith("[")
            frame = pandas.read_json(io.StringIO(text), dtype=False, lines=in_lines)
            columns = {str(name): list(map(as_text, frame[name])) for name in frame}
            return [Table(file, columns, range(1, len(frame) + 1))]
        frame = pandas.read_csv(io.StringIO(text), **_dialect(text, suffix), **as_written)
        return [_table_of(file, frame.to_numpy().tolist())]
    except Exception as error:  # each of the readers has its own
        raise InputError(f"{file} cannot be read as a table: {cause_of(error)}.") from None


def _text_of(file: Path, encoding: str) -> str:
    try:
        return re.sub(r"\r+\n?", "\n", decoded(file.read_bytes(), encoding))
    except InputError as error:
        doubt = f"{file} {error}. Save it as UTF-8, or say which encoding it has"
        raise question(doubt, "encoding", ["windows-1252"], "another, such as gbk") from None


def _dialect(text: str, suffix: str) -> dict[str, Any]:
    """The delimiter is the one on the most lines."""
    lines = text[: 2**20].split("\n")[:_ROWS_TO_JUDGE_BY]
    delimiter = max("\t;|, "[: 4 + (suffix == ".txt")], key=lambda x: sum(x in y for y in lines))
    return {
        "sep": _SPACE_AFTER_A_PATH if delimiter == " " else delimiter,
        "names": range(2 + max(line.count(delimiter) for line in lines)),
        # TSV has no quoting, and Common Voice's has quotes that never close.
        "quoting": csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL,
        "skipinitialspace": True,
        "skip_blank_lines": False,
        "engine": "python",  # the other lets a stray quote swallow rows
    }


def _table_of(file: Path, cells: list[list[Any]], sheet: str = "") -> Table:
    rows = [(n, row) for n, x in enumerate(cells, start=1) if any(row := list(map(as_text, x)))]
    comment = "#" if file.suffix.lower() == ".txt" else "# "
    if not (rows := [(n, row) for n, row in rows if not row[0].startswith(comment)]):
        return Table(file, {}, [])
    widths = [max(place for place, x in enumerate(row, start=1) if x) for _, row in rows]
    # A title, or Excel's "sep=;", fills fewer cells than the header and most rows do.
    usual = statistics.median_low(widths[:_ROWS_TO_JUDGE_BY])
    start = next(n for n, (_, x) in enumerate(rows) if sum(map(bool, x)) > 1 or widths[n] >= usual)
    header = rows[start][1][: widths[start]]
    body = [each for each in rows[start + 1 :] if each[1] != rows[start][1]]
    columns, first_row = dict[str, list[str]](), list[str]()
    for place, name in enumerate(header):
        values = [row[place] for _, row in body]
        if not _ROW_NUMBERS.fullmatch(name) or not all(x.isdecimal() or not x for x in values):
            columns[name if name and name not in columns else f"column {place + 1}"] = values
            first_row.append(name)
    overlong = next((n for n, row in body if any(row[len(header) :])), None)
    lines = [n for n, _ in body]
    return Table(file, columns, lines, first_row=first_row, sheet=sheet, overlong=overlong)
