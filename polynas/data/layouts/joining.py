"""Joins tables, lists and class folders into one manifest, each for what it knows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from polynas.config.datasets import DataConfig
from polynas.data.classes import classes_of, doubts_about, plain_spelling
from polynas.data.layouts.columns import as_it_looks
from polynas.data.layouts.file_index import FileIndex
from polynas.data.layouts.listings import Listing, listings_in
from polynas.data.layouts.rows import rows_of
from polynas.data.manifest import Manifest, Sample
from polynas.data.questions import question, setting
from polynas.data.tree import Tree, main_medium
from polynas.errors import InputError
from polynas.text import first_few

Rows = dict[Any, Sample]  # by file


def with_tables(root: Tree, data: DataConfig, folders: Manifest | None) -> Manifest | None:
    """What the tables here make of the class `folders`. None if nothing has labels."""
    leading = None if data.asks_for_labels else folders
    index, remarks = FileIndex(root, data, has_classes=bool(leading and data.combine)), list[str]()
    listings = listings_in(index, data, leading, remarks)
    if not listings or not (folders or listings[0].labels):
        return leading and leading.remarking(*remarks)
    rows, groupings = Rows(), dict[str, dict[Any, str]]()
    for listing in listings:
        near = data.guess or sum(x.table.file.name == listing.table.file.name for x in listings) > 1
        own = rows_of(listing, index, data, remarks, near=near, may_miss=leading is not None)
        _add(rows, list(own.values()), listing, listings)
        for name, values in listing.groups.items():
            named = {row.item: as_it_looks(values[place]) for place, row in own.items()}
            groupings.setdefault(name, {}).update(named)
    only_tests = all(row.split in ("val", "test") for row in rows.values() if row.label)
    manifest = None
    if folders and data.combine and (leading or only_tests):
        manifest = _beside_folders(rows, folders, listings[0], index, data)
    elif folders and not listings[0].labels:
        rows = {
            x.item: rows[x.item]._replace(label=x.label) for x in folders.listed if x.item in rows
        }
    manifest = manifest or _by_themselves(rows, listings[0], index, data)
    tables = first_few(dict.fromkeys(each.table.file.name for each in listings), 3)
    layout = f"{manifest.layout} a table ({tables}): {listings[0].roles}"
    columns = {k: [own.get(x, "") for x in manifest.files] for k, own in groupings.items()}
    containers = [str(x) for each in listings for x in (each.table.file, *each.table.lookups)]
    return replace(manifest, layout=layout, containers=containers, groupings=columns).remarking(
        *remarks
    )


def _add(rows: Rows, own: list[Sample], listing: Listing, listings: Sequence[Listing]) -> None:
    clash = next((x for x in listings if listing.holds_what_is_in(x)), None) and "the same split"
    for row in own:
        earlier = rows.setdefault(row.item, row)
        for ours, theirs in ((row.label, earlier.label), (row.split, earlier.split)):
            if ours and theirs and ours != theirs:
                clash = f"{row.item}, as '{ours}' and as '{theirs}'"
        rows[row.item] = Sample(row.item, earlier.label or row.label, earlier.split or row.split)
    if clash:
        if len(names := list(dict.fromkeys(each.name for each in listings))) == 1:
            sheets = first_few(each.table.sheet for each in listings)
            raise InputError(f"the sheets of {names[0]} ({sheets}) hold {clash}. Keep one.")
        doubt = f"{listing.table.file} and another table hold {clash}"
        raise question(doubt, "labels", names, "a pattern in which * matches several")


def _by_themselves(rows: Rows, first: Listing, index: FileIndex, data: DataConfig) -> Manifest:
    samples = [row for row in rows.values() if row.label]
    if not first.is_explicit:
        lists_training = not data.labels and any(x.split == "train" for x in rows.values())
        samples = [x for x in _split_by_folders(samples, index) if x.split or not lists_training]
    classes = classes_of(samples, first.table.class_names.get(first_few(first.labels), ()))
    if not first.table.embedded:  # so that sorting a table moves no split
        numbers = {name: number for number, name in enumerate(classes)}
        samples.sort(key=lambda each: (numbers[each.label], str(each.item)))
    manifest = Manifest(classes, samples, layout="labels in", is_explicit=first.is_explicit)
    return replace(manifest, medium=main_medium(manifest.files)).remarking(*doubts_about(classes))


def _beside_folders(
    rows: Rows, folders: Manifest, first: Listing, index: FileIndex, data: DataConfig
) -> Manifest | None:
    """The tables give splits, and label files outside. None if the folders are no classes."""
    inside = {each.item: each.label for each in folders.listed}
    pairs = {
        (row.label, inside[file]) for file, row in rows.items() if row.label and file in inside
    }
    classes = {_spelling(name): name for name in folders.classes}
    spanned = {name for _, name in pairs}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len(spanned)
    if is_one_to_one and all(classes.get(_spelling(x), name) == name for x, name in pairs):
        classes |= {_spelling(label): name for label, name in pairs}
    elif data.asks_for_labels or (len(spanned) == 1 and not data.class_level):
        return None
    elif not data.class_level:
        doubt = f"the folders ({first_few(folders.classes)}) and the labels in {first.table.file}"
        doubt += f" ({first_few(sorted(dict(pairs)))}) put the files in different classes"
        raise question(doubt, "label_column", first.labels[:1], setting("class_level", 1))
    samples = [x._replace(split=rows.get(x.item, x).split or x.split) for x in folders.listed]
    for row in (x for file, x in rows.items() if x.label and file not in inside):
        if (name := classes.get(_spelling(row.label))) is None:
            raise InputError(
                f"a table labels {row.item} as '{row.label}', and no class folder is named so. "
                "Rename the folders or the labels, or ignore tables with --set data.combine=false."
            )
        samples.append(Sample(row.item, name, row.split or index.split_of(str(row.item))))
    if any(row.split == "train" for row in rows.values()):  # then they list all of those
        samples = [each for each in samples if each.split]
    kept = {each.label for each in samples}
    classes_kept = [name for name in folders.classes if name in kept]
    return replace(folders, classes=classes_kept, listed=samples, layout=f"{folders.layout}, with")


def _spelling(label: str) -> str:
    """The folder 00007 is the class 7."""
    return re.sub(r"^0+(?=\d+$)", "", plain_spelling(label))


def _split_by_folders(rows: list[Sample], index: FileIndex) -> list[Sample]:
    """Unless they part the classes, as the folders of "train station" and "test tube" do."""
    splits = [row.split or index.split_of(str(row.item)) for row in rows]
    pairs = {(row.label, split) for row, split in zip(rows, splits, strict=True)}
    if len({split for _, split in pairs}) > 1 and len(dict(pairs)) == len(pairs):
        return rows
    return [row._replace(split=split) for row, split in zip(rows, splits, strict=True)]
