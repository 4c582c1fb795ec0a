"""Parquet tables, with the files and class names that Hugging Face stores inside them."""

import functools
import json
import threading
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet

from polynas.data.source import Embedded, InMemory
from polynas.data.table import Table, as_text
from polynas.errors import InputError, cause_of

_ONE_READER = threading.Lock()


class _Chunk(NamedTuple):
    """One column of one row group."""

    file: Path
    modified: int
    column: str
    group: int
    first_row: int


class _Cell(NamedTuple):
    chunk: _Chunk
    index_in_chunk: int

    @property
    def place(self) -> str:
        return f"{self.chunk.file}#{self.chunk.column}#{self.chunk.first_row + self.index_in_chunk}"

    def __str__(self) -> str:
        return f"{self.chunk.file}, row {self.chunk.first_row + self.index_in_chunk + 1}"

    def open(self) -> InMemory:
        with _ONE_READER:
            value = _values_in(self.chunk)[self.index_in_chunk].as_py()
        return InMemory(_content(value) or b"", str(self))


def read_parquet(file: Path) -> Table:
    try:
        with pyarrow.parquet.ParquetFile(file) as stored:
            return _table_of(stored, file)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise _unreadable(file, error) from None


def _table_of(stored: Any, file: Path) -> Table:
    columns, embedded, names = {}, dict[str, Any](), _class_names(stored.schema_arrow)
    for field in stored.schema_arrow:
        name, is_struct = field.name, pyarrow.types.is_struct(field.type)
        parts = [each.name for each in field.type] if is_struct else []
        if "binary" in str(field.type) and _holds_bytes(stored, name):
            embedded[name] = _cells(stored, file, name)
        elif "path" in parts or not (is_struct or name.startswith("__index_level_")):
            values = stored.read([name]).column(name).to_pylist()
            columns[name] = [as_text(x and x["path"] if is_struct else x) for x in values]
    for name in names.keys() & columns.keys():
        by_number = {"-1": "", **{str(number): each for number, each in enumerate(names[name])}}
        columns[name] = [by_number.get(each, each) for each in columns[name]]
    return Table(file, columns, range(1, stored.metadata.num_rows + 1), embedded, names)


def _holds_bytes(stored: Any, column: str) -> bool:
    batch = next(stored.iter_batches(1, columns=[column]), None)
    return batch is not None and isinstance(_content(batch.column(0)[0].as_py()), bytes)


def _content(value: Any) -> Any:
    return value.get("bytes") if isinstance(value, dict) else value


def _cells(stored: Any, file: Path, column: str) -> list[Embedded]:
    cells, modified = list[Embedded](), file.stat().st_mtime_ns
    for group in range(stored.num_row_groups):
        chunk = _Chunk(file, modified, column, group, len(cells))
        cells += (_Cell(chunk, x) for x in range(stored.metadata.row_group(group).num_rows))
    return cells


def _class_names(schema: Any) -> dict[str, list[str]]:
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {}).items()
    return {k: list(map(as_text, x["names"])) for k, x in features if "names" in x}


@functools.lru_cache(maxsize=4)
def _values_in(chunk: _Chunk) -> Any:
    try:
        with pyarrow.parquet.ParquetFile(chunk.file) as stored:
            return stored.read_row_group(chunk.group, [chunk.column]).column(0)
    except (pyarrow.ArrowException, OSError) as error:
        raise _unreadable(chunk.file, error) from None


def _unreadable(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} cannot be read as Parquet: {cause_of(error)}.")
