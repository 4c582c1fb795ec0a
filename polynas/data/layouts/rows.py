"""The rows of one table, each as a file with its label, split and group."""

import filecmp
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from polynas.config.datasets import DataConfig
from polynas.data.layouts import columns
from polynas.data.layouts.columns import Labels
from polynas.data.layouts.file_index import FileIndex, folder_of
from polynas.data.layouts.tables import Table
from polynas.data.layouts.tree import split_named
from polynas.data.source import Item
from polynas.errors import InputError, all_of
from polynas.text import counted, first_few


class Row(NamedTuple):
    item: Item
    label: str
    split: str | None
    group: str


class Reading(NamedTuple):
    table: Table
    rows: list[Row]
    roles: dict[str, list[str]]  # the columns that gave the files, the labels and so on
    labels: Labels | None
    remarks: list[str]

    @property
    def how(self) -> str:
        return ", ".join(f"{role} from '{first_few(x)}'" for role, x in self.roles.items() if x)


def split_of(table: Table, index: FileIndex) -> str | None:
    is_inside = table.file.is_relative_to(index.root)
    return split_named(table.file.stem) or (index.split_of(str(table.file)) if is_inside else None)


def read_rows(
    table: Table,
    column: str,
    index: FileIndex,
    data: DataConfig,
    like: Labels | None,
    by_folder: Mapping[Item, str],
) -> Reading:
    """Where class folders give labels, `by_folder`, the table only adds to them."""
    count, own_split = len(table.lines), split_of(table, index)
    split_column, splits = columns.splits_in(table) or (None, [own_split] * count)
    group_column = data.group_column and columns.named(table, data.group_column, "group_column")
    groups = list(map(_as_it_looks, table.columns.get(group_column or "", [""] * count)))
    taken = {"files": column, "splits": split_column, "groups": group_column}
    given = None if by_folder else columns.labels_in(table, taken.values(), data, like)
    if given is None and (like or not group_column):
        return Reading(table, [], {}, None, [f"Left out {table.file}, which has no labels."])
    labels: Sequence[str | None] = (
        list(map(_as_it_looks, given.values)) if given else [None] * count
    )
    items = _Items(table, column, index, splits)
    rows: dict[Item, Row] = {}
    faults, skipped = [], Counter[str]()
    for number, (label, split, group) in enumerate(zip(labels, splits, groups, strict=True)):
        if label == "":
            skipped["no label"] += 1
        elif split_column and not split:
            skipped[f"a '{split_column}' that is not train, val or test"] += 1
        else:
            try:
                item = items.at(number)
                name = label or by_folder.get(item) or _class_folder_of(item, index)
                row = Row(item, name, split, group)
                _require_whole(row, rows.setdefault(item, row), group_column)
            except InputError as error:
                faults.append(f"{table.where(number)}: {error}")
    if faults:
        raise all_of(faults, "rows cannot be used")
    remarks = [
        f"Left out {counted(n, 'row')} of {table.file} with {why}." for why, n in skipped.items()
    ]
    if given and given.is_a_guess:
        remarks.append(
            f"The labels were taken from '{given.columns[0]}', for want of a likelier column. "
            f"Confirm that with {columns.setting('label_column', given.columns[0])}."
        )
    roles = {"files": [column], "labels": given.columns if given else []}
    roles |= {role: [name] for role, name in taken.items() if name}
    return Reading(table, _split_by_folders(list(rows.values()), index), roles, given, remarks)


class _Items:
    def __init__(
        self, table: Table, column: str, index: FileIndex, splits: Sequence[str | None]
    ) -> None:
        self._embedded, self._root = table.embedded.get(column), index.root
        cells = zip(table.columns.get(column, ()), splits, strict=False)
        self._found = [(x, index.find(x, table.file.parent, split)) for x, split in cells]
        self._look_alikes = index.look_alikes(self._found)

    def at(self, row: int) -> Item:
        if self._embedded is not None:
            return self._embedded[row]
        cell, found = self._found[row]
        if not found:
            raise InputError(f"there is no image or recording '{cell}' in {self._root}.")
        if other := next((x for x in found[1:] if not filecmp.cmp(found[0], x, False)), None):
            raise InputError(f"'{cell}' could be {found[0]} or {other}. Write its folder too.")
        if folder_of(found[0]) in self._look_alikes and not re.search(r"[/\\]", cell):
            raise InputError(f"'{cell}' is missing beside the others. There is only {found[0]}.")
        return found[0]


def _as_it_looks(cell: str) -> str:
    """Without what would make two names of one: colour codes, NULs, and other kinds of space."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\0\u200b]", "", cell).split())


def _split_by_folders(rows: list[Row], index: FileIndex) -> list[Row]:
    """Unless they part the classes, as the folders of "train station" and "test tube" do."""
    splits = [
        x.split or (index.split_of(x.item) if isinstance(x.item, str) else None) for x in rows
    ]
    pairs = {(row.label, split) for row, split in zip(rows, splits, strict=True)}
    if len({split for _, split in pairs}) > 1 and len(dict(pairs)) == len(pairs):
        return rows
    return [row._replace(split=split) for row, split in zip(rows, splits, strict=True)]


def _class_folder_of(item: Item, index: FileIndex) -> str:
    folders = index.folders_of(item) if isinstance(item, str) else []
    if not (folders := folders[1:] if folders[1:] and split_named(folders[0]) else folders):
        raise InputError("it has neither a label nor a class folder.")
    return folders[0]


def _require_whole(row: Row, earlier: Row, group_column: str | None) -> None:
    if row.label.startswith('["') or re.fullmatch(r"\[[\d, ]+,[\d, ]+\]", row.label):
        raise InputError(f"it has several labels, {row.label}. A file needs one.")
    if earlier.label != row.label:
        raise InputError(
            f"{row.item} is both '{earlier.label}' and '{row.label}'. A file needs one label."
        )
    if earlier.split != row.split:
        raise InputError(f"{row.item} is in both {earlier.split} and {row.split}.")
    if group_column and not row.group:
        raise InputError(
            f"its '{group_column}' is empty. Fill it in, or --set data.group_column=none."
        )
