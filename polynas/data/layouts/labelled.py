"""Files whose labels are in tables."""

import dataclasses
import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from polynas.config.datasets import DataConfig, Medium
from polynas.data.decoding import of_each_readable
from polynas.data.images import width_and_height
from polynas.data.layouts import columns
from polynas.data.layouts.file_index import FileIndex
from polynas.data.layouts.groups import group_columns
from polynas.data.layouts.rows import Reading, Row, read_rows, split_of
from polynas.data.layouts.tables import TABLE_SUFFIXES, Table, read_text_table
from polynas.data.layouts.tree import SPLITS, Tree, ending_in, main_medium
from polynas.data.source import Item, Samples, Source
from polynas.errors import ConfigError, InputError
from polynas.text import counted, first_few

_NOT_LABELS = re.compile(r"submission|^trials\.csv$", re.IGNORECASE)
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "inf", "null", "-1", "?", "unlabeled", "unlabelled"}
_MOST_TABLES_OF_TEXT = 50  # more are one for each sample


def tables_in(root: Tree, labels: Path | None) -> list[Path]:
    if labels is not None:
        exact = root.path / labels
        matches = sorted(glob.glob(str(labels), root_dir=root.path))  # noqa: PTH207
        if not (found := [exact] if exact.is_file() else [root.path / each for each in matches]):
            raise ConfigError(("data", "labels"), f"{exact} is not a file.")
        return found
    found = [Path(each) for each in ending_in(TABLE_SUFFIXES, root.files())]
    found = [each for each in found if not _NOT_LABELS.search(each.name)]
    if sum(each.suffix.lower() != ".parquet" for each in found) > _MOST_TABLES_OF_TEXT:
        return [each for each in found if each.parent == root.path][:_MOST_TABLES_OF_TEXT]
    return found


def open_tables(
    root: Tree, files: list[Path], data: DataConfig, by_folder: Mapping[Item, str] | None = None
) -> Source | None:
    """None if none of them is about the files here. Labels `by_folder` outrank the tables'."""
    index = FileIndex(root.path, root.media)
    readings = list(_readings(_about(files, index, data), index, data, by_folder or {}))
    remarks = [remark for each in readings for remark in each.remarks]
    if not (readings := [each for each in readings if each.rows]):
        return None
    rows, first = _joined(readings, are_chosen=data.labels is not None), readings[0]
    own_order = first.table.class_names.get(first_few(first.roles["labels"]), [])
    classes = _classes(rows, own_order, remarks)
    listed = {row.item for row in rows if isinstance(row.item, str)}
    if unlisted := [each for each in root.media if each not in listed] if listed else []:
        remarks.append(
            f"Left out {counted(len(unlisted), 'file')} with no label, such as {unlisted[0]}."
        )
    names = first_few(dict.fromkeys(each.table.file.name for each in readings), 3)
    layout = f"labels in {'class folders, with ' * bool(by_folder)}a table ({names}): {first.how}"
    source = Source.of_files(classes, _samples(rows, classes), None, _medium(rows), layout, remarks)
    return dataclasses.replace(
        source,
        files=[*source.files, *(str(each.table.file) for each in readings)],
        listing=source.listing + first.how,
        group_columns=group_columns([(x.table, x.labels.values) for x in readings if x.labels]),
    )


def group_columns_in(
    root: Tree, files: list[Path], data: DataConfig, by_folder: Mapping[Item, str]
) -> list[str]:
    """Of tables that lie unused beside class folders."""
    index = FileIndex(root.path, root.media)

    def class_of(cell: str, table: Table) -> str:
        return by_folder.get(next(iter(index.find(cell, table.file.parent)), ""), "")

    try:
        about = [(table, table.columns.get(own)) for table, own in _about(files, index, data)]
    except InputError:
        return []
    return group_columns(
        [(x, [class_of(cell, x) for cell in cells]) for x, cells in about if cells]
    )


def _about(files: list[Path], index: FileIndex, data: DataConfig) -> list[tuple[Table, str]]:
    """The tables that name files here, each with the column that does."""
    tables = list(map(_read_table, files))
    if data.labels and not any(each.lines for each in tables):
        raise InputError(f"{first_few(files)} has no rows of files and their labels.")
    if data.labels is None:
        tables = _with_asked_columns(tables, data)
    return [found for each in tables if (found := _with_file_column(each, index, data))]


def _read_table(file: Path) -> Table:
    if file.suffix.lower() != ".parquet":
        return read_text_table(file)
    from polynas.data.layouts.parquet import read_parquet  # late, since pyarrow is slow to load

    return read_parquet(file)


def _with_asked_columns(tables: list[Table], data: DataConfig) -> list[Table]:
    """Unless none has them. A test table without labels, for one, is then no error."""

    def has_them(table: Table) -> bool:
        labels = [data.label_column] if isinstance(data.label_column, str) else data.label_column
        try:
            for name in filter(None, (data.file_column, data.group_column, *(labels or ()))):
                columns.named(table, name, "")
        except ConfigError:
            return False
        return True

    return list(filter(has_them, tables)) or tables


def _with_file_column(table: Table, index: FileIndex, data: DataConfig) -> tuple[Table, str] | None:
    def names_a_file(cell: str) -> bool:
        return bool(index.find(cell, table.file.parent))

    # A header has no file above a column of files.
    pairs = zip(table.first_row, table.columns.values(), strict=False)
    if any(
        names_a_file(first) and len(set(filter(names_a_file, rest[:3]))) > 1
        for first, rest in pairs
    ):
        table = table.headless()
    column = columns.file_column(table, index, data)
    return None if column is None else (table, column)


def _readings(
    about: list[tuple[Table, str]],
    index: FileIndex,
    data: DataConfig,
    by_folder: Mapping[Item, str],
) -> Iterator[Reading]:
    """The training table's first, since it shows which column has the labels."""
    splits = [split_of(table, index) for table, _ in about]
    has_train, like = "train" in splits and data.labels is None, None
    pairs = sorted(zip(splits, about, strict=True), key=lambda x: x[0] not in ("train", None))
    for split, (table, column) in pairs:
        if has_train and split is None:
            remark = f"Left out {table.file}, which is not named for a split."
            yield Reading(table, [], {}, None, [remark])
        else:
            yield (reading := read_rows(table, column, index, data, like, by_folder))
            like = like or reading.labels


def _joined(readings: list[Reading], *, are_chosen: bool) -> list[Row]:
    """Tables are shards, unless they list the same files, or their names or folders differ."""
    held = {x.item for each in readings for x in each.rows if x.split in ("val", "test")}
    rows, seen = list[Row](), dict[object, Table]()
    for table, own, *_ in readings:
        rows += (own := [x for x in own if x.split or x.item not in held])
        for key in {x.split if table.embedded else x.item: None for x in own}:
            other = seen.setdefault(key, table)
            if other is not table and not (
                table.embedded and _are_shards(table, other, are_chosen)
            ):
                raise ConfigError(
                    ("data", "labels"),
                    f"both {other.file} and {table.file} hold these samples. Choose with --set "
                    "data.labels=FILE, in which * matches several, or give --data one folder.",
                )
    return rows


def _are_shards(first: Table, second: Table, are_chosen: bool) -> bool:
    names = {re.sub(r"[-_]?\d.*", "", each.file.stem) for each in (first, second)}
    return first.file.parent == second.file.parent and (are_chosen or len(names) == 1)


def _classes(rows: list[Row], given: list[str], remarks: list[str]) -> list[str]:
    found = {row.label for row in rows}
    if len(found) < 2:
        raise InputError(f"the table has one class, '{found.pop()}', and two are needed.")
    if len(rows) > 10 and 2 * len(found) > len(rows) + 1:
        raise ConfigError(
            ("data", "label_column"),
            f"{len(rows):,} samples have {len(found):,} labels ({first_few(sorted(found), 3)}), "
            "which are hardly classes. Choose another column.",
        )
    remarks += _doubts(sorted(found))
    if found <= set(given):
        return [each for each in dict.fromkeys(given) if each in found]
    are_numbers = all(re.fullmatch(r"-?\d{1,18}", each) for each in found)
    return sorted(found, key=lambda each: (int(each) if are_numbers else 0, each))


def _doubts(classes: list[str]) -> Iterator[str]:
    if blanks := [each for each in classes if each.lower() in _NO_VALUE]:
        yield f"'{blanks[0]}' was taken as a class. If it means no label, empty those cells."
    names = set(classes)
    if joined := [
        x
        for x in classes
        if len(parts := re.split(r"\s*[ ,;|]\s*", x)) > 1 and names.issuperset(parts)
    ]:
        yield f"'{joined[0]}' was taken as one class, though it looks like several."


def _samples(rows: list[Row], classes: Sequence[str]) -> dict[str, Samples]:
    numbers = {name: number for number, name in enumerate(classes)}
    if all(isinstance(row.item, str) for row in rows):  # so that sorting the table moves no split
        rows = sorted(rows, key=lambda row: (numbers[row.label], str(row.item)))
    by_split = {split: [x for x in rows if (x.split or "train") == split] for split in SPLITS}
    if not by_split["train"] and not (by_split["val"] and by_split["test"]):
        by_split = {"train": rows}  # one table by itself, such as a test set to evaluate on
    return {
        split: Samples(
            [row.item for row in own],
            [numbers[row.label] for row in own],
            [row.group for row in own if row.group],
        )
        for split, own in by_split.items()
    }


def _medium(rows: list[Row]) -> Medium:
    if files := [row.item for row in rows if isinstance(row.item, str)]:
        return main_medium(files)
    return "image" if of_each_readable(width_and_height, [x.item for x in rows[:20]]) else "audio"
