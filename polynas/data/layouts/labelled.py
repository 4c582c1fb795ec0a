"""Files whose labels are in tables."""

import dataclasses
import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from polynas.config.datasets import DataConfig, Medium
from polynas.data.decoding import of_each_readable
from polynas.data.images import width_and_height
from polynas.data.layouts import columns
from polynas.data.layouts.file_index import FileIndex
from polynas.data.layouts.tables import TABLE_SUFFIXES, Table, read_text_table
from polynas.data.layouts.tree import SPLITS, Tree, ending_in, main_medium, split_named
from polynas.data.source import Item, Samples, Source
from polynas.errors import ConfigError, InputError, all_of
from polynas.text import counted, first_few

_NOT_LABELS = re.compile(r"submission|^trials\.csv$", re.IGNORECASE)
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "inf", "null", "-1", "?"}
_MOST_TABLES_OF_TEXT = 50  # more are one for each sample


class _Row(NamedTuple):
    item: Item
    label: str
    split: str | None
    group: str


class _Reading(NamedTuple):
    table: Table
    rows: list[_Row]
    how: str
    classes: list[str]  # in the table's own order, if it has one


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


def open_tables(root: Tree, files: list[Path], data: DataConfig) -> Source | None:
    """None if none of them is about the files here."""
    index, remarks = FileIndex(root.path, root.media), list[str]()
    tables = list(map(_read_table, files))
    if data.labels and not any(each.lines for each in tables):
        raise InputError(f"{first_few(files)} has no rows of files and their labels.")
    if data.labels is None:
        tables = _with_asked_columns(tables, data)
    about = [found for each in tables if (found := _with_file_column(each, index, data))]
    if any(_split_of(each, index) for each, _ in about) and data.labels is None:
        for each, _ in about:
            if not _split_of(each, index):
                remarks.append(f"Left out {each.file}, which is not named for a split.")
        about = [each for each in about if _split_of(each[0], index)]
    readings = [_read(table, column, index, data, remarks) for table, column in about]
    if not (readings := [each for each in readings if each.rows]):
        return None
    _require_one_version(readings)
    rows = [row for each in readings for row in each.rows]
    classes = _classes(rows, readings[0].classes, remarks)
    listed = {row.item for row in rows if isinstance(row.item, str)}
    if unlisted := [each for each in root.media if each not in listed] if listed else []:
        remarks.append(
            f"Left out {counted(len(unlisted), 'file')} with no label, such as {unlisted[0]}."
        )
    first = readings[0]
    for name in () if data.group_column else columns.unused_groups(first.table):
        if name not in first.how.split("'"):
            remarks.append(
                f"Samples with the same '{name}' may fall in different splits. "
                f"To keep them together, --set data.group_column={name}."
            )
    names = first_few(dict.fromkeys(each.table.file.name for each in readings), 3)
    layout = f"labels in a table ({names}): {first.how}"
    source = Source.of_files(classes, _samples(rows, classes), None, _medium(rows), layout, remarks)
    return dataclasses.replace(
        source,
        files=[*source.files, *(str(each.table.file) for each in readings)],
        listing=source.listing + first.how,
    )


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


def _split_of(table: Table, index: FileIndex) -> str | None:
    is_inside = table.file.is_relative_to(index.root)
    return split_named(table.file.stem) or (index.split_of(str(table.file)) if is_inside else None)


def _read(
    table: Table, column: str, index: FileIndex, data: DataConfig, remarks: list[str]
) -> _Reading:
    count, own_split = len(table.lines), _split_of(table, index)
    split_column, splits = columns.splits_in(table) or (None, [own_split] * count)
    group_column = data.group_column and columns.named(table, data.group_column, "group_column")
    groups = list(map(_as_it_looks, table.columns.get(group_column or "", [""] * count)))
    found = columns.labels_in(table, (column, split_column, group_column), data)
    if found is None and not group_column:
        remarks.append(f"Left out {table.file}, which has no labels.")
        return _Reading(table, [], "", [])
    label_column = found and found[0]
    labels: Sequence[str | None] = list(map(_as_it_looks, found[1])) if found else [None] * count
    rows: dict[Item, _Row] = {}
    faults, skipped = [], Counter[str]()
    for number, (label, split, group) in enumerate(zip(labels, splits, groups, strict=True)):
        if label == "" or (split_column and not split):
            skipped[
                "no label" if label == "" else f"a '{split_column}' that is not train, val or test"
            ] += 1
            continue
        try:
            item = _item_at(number, table, column, index, split)
            split = split or _split_by_folder(item, label or "", index)
            row = _Row(item, label or _class_folder_of(item, index), split, group)
            _require_whole(row, rows.setdefault(item, row), group_column)
        except InputError as error:
            faults.append(f"{table.where(number)}: {error}")
    if faults:
        raise all_of(faults, "rows cannot be used")
    remarks += [
        f"Left out {counted(n, 'row')} of {table.file} with {why}." for why, n in skipped.items()
    ]
    roles = {
        "files": column,
        "labels": label_column,
        "splits": split_column,
        "groups": group_column,
    }
    how = ", ".join(f"{role} from '{name}'" for role, name in roles.items() if name)
    return _Reading(table, list(rows.values()), how, table.class_names.get(label_column or "", []))


def _as_it_looks(cell: str) -> str:
    """Without what would make two names of one: colour codes, NULs, and other kinds of space."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\0\u200b]", "", cell).split())


def _split_by_folder(item: Item, label: str, index: FileIndex) -> str | None:
    # A class such as "test tube" may have a folder too.
    is_in_a_split = isinstance(item, str) and not split_named(label)
    return index.split_of(str(item)) if is_in_a_split else None


def _item_at(row: int, table: Table, column: str, index: FileIndex, split: str | None) -> Item:
    if column in table.embedded:
        return table.embedded[column][row]
    found = index.find(cell := table.columns[column][row], table.file.parent, split)
    if not found:
        raise InputError(f"there is no image or recording '{cell}' in {index.root}.")
    if found[1:]:
        raise InputError(f"'{cell}' could be {found[0]} or {found[1]}. Write its folder too.")
    return found[0]


def _class_folder_of(item: Item, index: FileIndex) -> str:
    folders = index.folders_of(item) if isinstance(item, str) else []
    if not (folders := folders[1:] if folders[1:] and split_named(folders[0]) else folders):
        raise InputError("it has neither a label nor a class folder.")
    return folders[0]


def _require_whole(row: _Row, earlier: _Row, group_column: str | None) -> None:
    if row.label.startswith('["') or re.fullmatch(r"\[[\d, ]+,[\d, ]+\]", row.label):
        raise InputError(f"it has several labels, {row.label}. A file needs one.")
    if earlier.label != row.label:
        raise InputError(
            f"{row.item} is both '{earlier.label}' and '{row.label}'. A file needs one label."
        )
    if earlier.split != row.split:
        raise InputError(f"{row.item} is in both {earlier.split} and {row.split}.")
    if group_column and not row.group:
        raise InputError(f"its '{group_column}' is empty.")


def _require_one_version(readings: list[_Reading]) -> None:
    """Two tables of one split are shards, unless they list the same files or lie apart."""
    seen: dict[tuple[object, str | None], Table] = {}
    for table, rows, _, _ in readings:
        keys = (
            [(row.item, row.split) for row in rows] if not table.embedded else [("", rows[0].split)]
        )
        for key in keys:
            other = seen.setdefault(key, table)
            if other is not table and (
                not table.embedded or other.file.parent != table.file.parent
            ):
                raise ConfigError(
                    ("data", "labels"),
                    f"both {other.file} and {table.file} hold these samples. Choose with --set "
                    "data.labels=FILE, in which * matches several, or give --data one folder.",
                )


def _classes(rows: list[_Row], given: list[str], remarks: list[str]) -> list[str]:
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
    spellings = Counter(each.casefold() for each in classes)
    if twins := [each for each in classes if spellings[each.casefold()] > 1]:
        yield f"These classes differ only in their capitals: {first_few(twins, 6)}."
    if blanks := [each for each in classes if each.lower() in _NO_VALUE]:
        yield f"'{blanks[0]}' was taken as a class. If it means no label, empty those cells."
    names = set(classes)
    if joined := [
        x
        for x in classes
        if len(parts := re.split(r"\s*[ ,;|]\s*", x)) > 1 and names.issuperset(parts)
    ]:
        yield f"'{joined[0]}' was taken as one class, though it looks like several."


def _samples(rows: list[_Row], classes: Sequence[str]) -> dict[str, Samples]:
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


def _medium(rows: list[_Row]) -> Medium:
    if files := [row.item for row in rows if isinstance(row.item, str)]:
        return main_medium(files)
    return "image" if of_each_readable(width_and_height, [x.item for x in rows[:20]]) else "audio"
