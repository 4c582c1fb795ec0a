"""The tables and lists that are about the files here, and the role of each column."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.classes import plain_spelling
from polynas.data.layouts import columns
from polynas.data.layouts.file_index import FileIndex
from polynas.data.manifest import COLUMNS, Manifest
from polynas.data.questions import setting
from polynas.data.table import Table
from polynas.data.tables import TABLE_SUFFIXES, read_tables
from polynas.data.tree import Tree, ending_in, sole_split_named, split_of_a_list, stem_of
from polynas.errors import ConfigError, InputError, suggest
from polynas.text import first_few

_NOT_LABELS = re.compile(r"submission|^trials\.csv$", re.IGNORECASE)
_ANSWERS = re.compile(r"^sample.?solution|^pred(s|ict)", re.IGNORECASE)  # of a model, or dummies
_LISTS = (".txt", ".json")  # read only if they are named for a split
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
    files = dict.fromkeys(chosen + (_found(index.root, data) if data.combine or not chosen else []))
    listings, tables = list[Listing](), list[Table]()

    @contextmanager
    def if_it_matters(file: Path) -> Iterator[None]:
        is_needed = (file in (chosen or files) and not folders) or data.asks_for_a_table
        try:
            yield
        except InputError as error:
            if file.suffix in _LISTS and file not in chosen:
                return
            if is_needed or sole_split_named(file.stem):
                raise
            remarks.append(f"Left out a table. {error}")

    for file in files:
        with if_it_matters(file):
            tables += read_tables(file, data.encoding)
    lookups = [x for x in tables if data.combine and not columns.names_files(x, index)]
    naming = (x for x in tables if data.combine and x not in lookups)
    numbered = [x for x in naming if columns.is_about_groups_in(x, tables, index)]
    lookups += numbered
    for table in (each for each in tables if each not in numbered):
        with if_it_matters(table.file):
            whole = table if table in lookups else table.joined_with(lookups)
            is_asked = not chosen or any(x in chosen for x in (table.file, *whole.lookups))
            listings += filter(None, [_listing(whole, index, data, is_asked=is_asked)])
    if chosen and not any(each.lines for each in tables if each.file in chosen):
        raise InputError(f"{first_few(chosen)} has no rows of files and their labels.")
    _require_columns([each.table for each in listings] or tables, data)
    asked = _one_source(listings, data) if not data.combine and not chosen else listings
    asked = sorted(
        (x for x in asked if x.is_asked), key=lambda x: (x.split != "train", bool(x.split))
    )
    if not data.label_column and (data.combine or not folders):
        _find_labels(asked, folders, remarks, agree=data.combine)
    others = [each for each in listings if not each.is_asked]
    if data.split_column not in ("auto", None):
        for each in listings if any(x.splits for x in listings if not x.labels) else ():
            each.split = None
    elif any(each.has_splits for each in asked):
        for each in others:
            each.split = each.splits = None
    adds = data.combine or not any(each.labels for each in asked)
    used = [x for x in asked + others if x.labels or (adds and (x.has_splits or x.groups))]
    return sorted(used, key=lambda each: not each.labels) if asked else []


def _chosen(root: Tree, labels: Path) -> list[Path]:
    exact, matches = root.path / labels, sorted(glob.glob(str(labels), root_dir=root.path))  # noqa: PTH207
    if not (found := [exact] if exact.is_file() else [root.path / each for each in matches]):
        raise ConfigError(("data", "labels"), f"{exact} is not a file.")
    return found


def _found(root: Tree, data: DataConfig) -> list[Path]:
    split_of = sole_split_named if data.guess else split_of_a_list
    lists = [x for x in ending_in(_LISTS, root.files()) if split_of(stem_of(x))]
    found = map(Path, ending_in(TABLE_SUFFIXES, root.files()) + lists)
    kept = [x for x in found if not _NOT_LABELS.search(x.name)]
    kept = [x for x in kept if data.guess or not _ANSWERS.search(x.name)]
    kinds = Counter(Path(x).suffix for x in {x.name for x in kept if x.suffix != ".parquet"})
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
            f"{table.file}, row {table.overlong} has more cells than the header. Remove any rows "
            "above the header, name each column, and quote any text that has the delimiter in it."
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
    groups = {x: table.columns[x] for x in free if columns.may_be_groups(table, x)}
    groups |= {str(data.group_column): table.columns[group]} if group in table.columns else {}
    split_of = sole_split_named if data.guess else split_of_a_list
    split = split_of(table.sheet) or split_of(table.file.stem) or index.split_of(str(table.file))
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
    tables = [each for each in listings if each.table.file.suffix not in _LISTS]
    tables = [each for each in tables if each.labels] or tables
    tables = [each for each in tables if data.group_column in each.groups] or tables
    has_train = any(each.split == "train" for each in tables)
    return [each for each in tables if each.split or not has_train]


def _find_labels(
    asked: list[Listing], folders: Manifest | None, remarks: list[str], *, agree: bool
) -> None:
    for each in asked:
        # Numbers may be anything, except in a table for test files.
        known = folders.classes if folders else ()
        classes = {plain_spelling(x) for x in known if each.split == "test" or not x.isdecimal()}
        cells = {x: set(map(plain_spelling, each.table.columns[x])) for x in each.free if classes}
        names = [name for name, own in cells.items() if own - {""} <= classes]
        if names[1:]:  # a column such as sex may have the classes' values too
            names = columns.named_for_labels(names) or names
            names = [columns.one_label_column([(each.table, x) for x in names])]
        each.labels = names or columns.evident_labels(each.table, each.free)
    labelled = [each for each in asked if len(each.labels) == 1 and agree]
    for name in (x.labels[0] for x in labelled if all(x.labels[0] in y.free for y in labelled)):
        for each in labelled:  # or one would give the classes' names, and another their numbers
            each.labels = [name]
    training = [each for each in asked if each.split in ("train", None)] or asked
    candidates = [(x.table, y) for x in training for y in columns.possible_labels(x.table, x.free)]
    if folders or not candidates or any(each.labels for each in training):
        return
    name = columns.one_label_column(candidates)
    for each in (each for each in asked if name in each.free):
        each.labels = [name]
    if training[1:] or len(training[0].free) > len(candidates):
        remarks.append(
            f"The labels were taken from '{name}', for want of a likelier column. "
            f"Confirm that with {setting('label_column', name)}."
        )
