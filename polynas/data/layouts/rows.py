"""The rows of one table, each as a file with its label and split."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.classes import says_unlabelled
from polynas.data.layouts.columns import labels_in, splits_in
from polynas.data.layouts.file_index import FileIndex, look_alikes
from polynas.data.layouts.listings import Listing
from polynas.data.manifest import PACKED, Sample
from polynas.data.source import Item
from polynas.data.tree import folder_of
from polynas.errors import InputError, all_of
from polynas.text import counted, first_few

_SEVERAL_LABELS = re.compile(r'\[".*|\[[\d, ]+,[\d, ]+\]')


def rows_of(
    listing: Listing,
    index: FileIndex,
    data: DataConfig,
    remarks: list[str],
    *,
    near: bool,
    may_miss: bool,
) -> dict[int, Sample]:
    """By their places in the table."""
    table, column, labels = listing.table, listing.splits, labels_in(listing.table, listing.labels)
    splits = splits_in(table, column) if column else [listing.split] * len(labels)
    if column and not (any(splits) or listing.is_explicit):
        found = first_few(dict.fromkeys(table.columns[column]))
        raise InputError(f"'{column}' in {table.file} needs train, val and test, and has {found}.")
    blanks_train = listing.is_explicit or not (data.guess or "train" in splits)
    is_literal = data.guess or listing.is_explicit
    no_class = set() if is_literal else set(filter(says_unlabelled, {*labels}))
    items = _items(listing, index, splits, labels, near=near)
    rows, seen = dict[int, Sample](), dict[Item, Sample]()
    faults, skipped = list[str](), Counter[str]()
    for place, (item, label, split) in enumerate(zip(items, labels, splits, strict=True)):
        if listing.labels and (not label or label in no_class):
            skipped["no label"] += 1
        elif column and not split and (table.columns[column][place] or not blanks_train):
            skipped[f"a '{column}' that is not train, val or test"] += 1
        elif isinstance(item, InputError) and (may_miss or not listing.labels):
            skipped["a file that is not here"] += 1
        elif isinstance(item, InputError):
            faults.append(f"{table.where(place)}: {item}")
        elif fault := _fault_of(row := Sample(item, label, split), seen.setdefault(item, row)):
            faults.append(f"{table.where(place)}: {fault}")
        else:
            rows[place] = row
    if faults:
        raise all_of(faults, "rows cannot be used")
    remarks += (
        f"Left out {counted(n, 'row')} of {table.file} with {x}." for x, n in skipped.items()
    )
    return rows


def _items(
    listing: Listing, index: FileIndex, splits: list[str | None], labels: list[str], *, near: bool
) -> Sequence[Item | InputError]:
    table = listing.table
    if listing.files in table.embedded:
        return table.embedded[listing.files]
    cells = table.columns[listing.files]
    if listing.is_explicit and all(PACKED.fullmatch(each) for each in cells if each):
        return cells
    namesakes = [index.namesakes(cell, table.file) for cell in cells]
    if listing.is_explicit and any((table.file.parent / each).is_file() for each in cells):
        paths = (os.path.normpath(table.file.parent / x.replace("\\", "/")) for x in cells)
        namesakes = [[each] if Path(each).is_file() else [] for each in paths]
    chosen = [
        found and index.choose(cell, found, table.file, split=split, label=label, near=near)
        for cell, found, split, label in zip(cells, namesakes, splits, labels, strict=True)
    ]
    passed_over = look_alikes(namesakes, chosen)

    def checked(cell: str, file: object) -> str | InputError:
        if not isinstance(file, str):
            return InputError(f"there is no image or recording '{cell}' in {index.root.path}.")
        if folder_of(file) in passed_over and not re.search(r"[/\\]", cell):
            return InputError(f"'{cell}' is missing beside the others. There is only {file}.")
        return file

    return list(map(checked, cells, chosen))


def _fault_of(row: Sample, earlier: Sample) -> str | None:
    if _SEVERAL_LABELS.fullmatch(row.label):
        return f"it has several labels, {row.label}. A file needs one."
    if earlier.label != row.label:
        return f"{row.item} is both '{earlier.label}' and '{row.label}'. A file needs one label."
    if earlier.split != row.split:
        return f"{row.item} is in both {earlier.split} and {row.split}."
    return None
