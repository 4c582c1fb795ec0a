"""The tables and lists that are about the files here, and the role of each column."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.classes import plain_spelling
from polynas.data.groups import fewest_values
from polynas.data.layouts import columns
from polynas.data.layouts.file_index import FileIndex
from polynas.data.manifest import COLUMNS, Manifest
from polynas.data.questions import setting
from polynas.data.tables import TABLE_SUFFIXES, Table, read_tables
from polynas.data.tree import Tree, ending_in, sole_split_named, stem_of
from polynas.errors import ConfigError, InputError, suggest
from polynas.text import first_few

_NOT_LABELS = re.compile(r"submission|^trials\.csv$", re.IGNORECASE)
_MOST_TABLES_OF_A_KIND = 50  # more are one for each sample


@dataclass(eq=False)
class Listing:
    table: Table
    name: str  # as `data.labels` would have it
    is_asked: bool  # for its labels
    is_explicit: bool  # it is a manifest
    files: str
    labels: Sequence[str]  # several are one-hot
    splits: str | None
    split: str | None  # of all its rows, by its name or its folder
    groups: dict[str, list[str]]  # the columns that could be
    free: list[str]  # the columns that could be its labels

    @property
    def has_splits(self) -> bool:
        return bool(self.split or self.splits)

    @property
    def roles(self) -> str:
        roles = {"files": self.files, "labels": first_few(self.labels), "splits": self.splits}
        return ", ".join(f"{role} from '{name}'" for role, name in roles.items() if name)

    def holds_what_is_in(self, other: "Listing") -> bool:
        """Tables with files inside them are shards only if they are named and placed alike."""
        names = {re.sub(r"[-_]?\d[^/\\]*$", "", each.name) for each in (self, other)}
        return bool(self.table.embedded) and self.split == other.split and len(names) > 1


def listings_in(
    index: FileIndex, data: DataConfig, folders: Manifest | None, remarks: list[str]
) -> list[Listing]:
    """Those with labels come first. Beside class `folders`, none needs to have any."""
    chosen = _chosen(index.root, data.labels) if data.labels else []
    listings, tables = list[Listing](), list[Table]()
    for file in dict.fromkeys(chosen + (_found(index.root) if data.combine or not chosen else [])):
        is_asked = file in chosen or not chosen
        try:
            for table in (own := read_tables(file, data.encoding)):
                listings += filter(None, [_listing(table, index, data, is_asked=is_asked)])
            tables += own
        except InputError as error:
            if (is_asked and not folders) or (
                sole_split_named(file.stem) and file.suffix != ".txt"
            ):
                raise
            remarks.append(f"Left out a table. {error}")
    if chosen and not any(each.lines for each in tables if each.file in chosen):
        raise InputError(f"{first_few(chosen)} has no rows of files and their labels.")
    _require_columns([each.table for each in listings] or tables, data)
    asked = _one_source(listings, data) if not data.combine and not chosen else listings
    asked = sorted(
        (x for x in asked if x.is_asked), key=lambda x: (x.split != "train", bool(x.split))
    )
    if not data.label_column and (data.combine or not folders):
        _find_labels(asked, folders, remarks)
    others = [each for each in listings if not each.is_asked]
    for each in others if any(each.has_splits for each in asked) else ():
        each.split = each.splits = None
    adds = data.combine or not any(each.labels for each in asked)
    used = [x for x in asked + others if x.labels or (adds and (x.has_splits or x.groups))]
    idle = (each for each in listings if each.is_asked and each not in used)
    remarks += (f"Left out {each.table.file}, which gives no labels." for each in idle)
    return sorted(used, key=lambda each: not each.labels) if asked else []


def _chosen(root: Tree, labels: Path) -> list[Path]:
    exact, matches = root.path / labels, sorted(glob.glob(str(labels), root_dir=root.path))  # noqa: PTH207
    if not (found := [exact] if exact.is_file() else [root.path / each for each in matches]):
        raise ConfigError(("data", "labels"), f"{exact} is not a file.")
    return found


def _found(root: Tree) -> list[Path]:
    lists = [x for x in ending_in((".txt",), root.files()) if sole_split_named(stem_of(x))]
    found = map(Path, ending_in(TABLE_SUFFIXES, root.files()) + lists)
    kept = [each for each in found if not _NOT_LABELS.search(each.name)]
    kinds = Counter(x.suffix for x in kept if x.suffix != ".parquet")
    few = [x for x in kept if kinds[x.suffix] <= _MOST_TABLES_OF_A_KIND]
    return few + [x for x in kept if x.parent == root.path][:_MOST_TABLES_OF_A_KIND]


def _listing(table: Table, index: FileIndex, data: DataConfig, *, is_asked: bool) -> Listing | None:
    """None for a table that is about something else."""
    is_explicit = table.columns.keys() >= set(COLUMNS)
    table = table if is_explicit else columns.without_false_header(table, index)
    files = columns.named(table, data.file_column) or ("file" if is_explicit else None)
    if not table.lines or not (files := files or columns.file_column(table, index)):
        return None
    if table.overlong and table.file.suffix != ".txt":
        raise InputError(
            f"{table.file}, row {table.overlong} has more cells than the header. Give each "
            "column a name, and put quotes around any text that has the delimiter in it."
        )
    asked = [columns.named(table, each) for each in data.label_columns]
    labels = [x for x in asked if x in table.columns] if is_asked and all(asked) else []
    group = columns.named(table, data.group_column)
    free = [
        name for name, x in table.columns.items() if any(x) and name not in (files, group, *labels)
    ]
    if data.split_column != "auto":
        splits = columns.named(table, data.split_column)
    else:
        splits = "split" if is_explicit else columns.split_column(table, free)
    free = [each for each in free if each != splits]
    groups = {name: table.columns[name] for name in free if fewest_values(name)}
    groups |= {str(data.group_column): table.columns[group]} if group in table.columns else {}
    split = sole_split_named(table.sheet) or sole_split_named(table.file.stem)
    split = split or index.split_of(str(table.file))
    name = os.path.relpath(table.file, index.root.path)
    return Listing(table, name, is_asked, is_explicit, files, labels, splits, split, groups, free)


def _require_columns(tables: list[Table], data: DataConfig) -> None:
    keys = [("label_column", each) for each in data.label_columns]
    keys += [(key, getattr(data, key)) for key in ("file_column", "split_column", "group_column")]
    for key, name in (x for x in keys if x[1] not in (None, "auto") and tables):
        if not any(columns.named(each, name) for each in tables):
            hint = suggest(name, (name for each in tables for name in each.columns))
            files = first_few(dict.fromkeys(each.file for each in tables))
            raise ConfigError(("data", key), f"there is no column '{name}' in {files}. {hint}")


def _one_source(listings: list[Listing], data: DataConfig) -> list[Listing]:
    """Without `data.combine`: tables with the asked columns, and of those, the splits' own."""
    tables = [each for each in listings if each.table.file.suffix != ".txt"]
    tables = [each for each in tables if each.labels] or tables
    tables = [each for each in tables if data.group_column in each.groups] or tables
    has_train = any(each.split == "train" for each in tables)
    return [each for each in tables if each.split or not has_train]


def _find_labels(asked: list[Listing], folders: Manifest | None, remarks: list[str]) -> None:
    classes = (
        {plain_spelling(x) for x in folders.classes if not x.isdecimal()} if folders else set()
    )
    for each in asked:
        cells = {name: set(each.table.columns[name]) - {""} for name in each.free if classes}
        names = [
            name for name, own in cells.items() if classes.issuperset(map(plain_spelling, own))
        ]
        each.labels = names[:1] or columns.evident_labels(each.table, each.free)
    training = [each for each in asked if each.split in ("train", None)] or asked
    candidates = [(x.table, y) for x in training for y in columns.possible_labels(x.table, x.free)]
    if folders or not candidates or any(each.labels for each in training):
        return
    name = columns.one_label_column(candidates)
    for each in (each for each in asked if name in each.free):
        each.labels = [name]
    if any(len(each.free) > len(candidates) for each in training):
        remarks.append(
            f"The labels were taken from '{name}', for want of a likelier column. "
            f"Confirm that with {setting('label_column', name)}."
        )
