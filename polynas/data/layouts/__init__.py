"""Recognises how the data at a path is laid out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from polynas.config.datasets import DataConfig
from polynas.data.layouts import arrays, listed, npz
from polynas.data.layouts.columns import are_one_to_one, setting
from polynas.data.layouts.folders import NoClassFoldersError, open_class_folders
from polynas.data.layouts.labelled import group_columns_in, open_tables, tables_in
from polynas.data.layouts.tables import TABLE_SUFFIXES
from polynas.data.layouts.tree import Tree, split_named
from polynas.data.source import Item, Source
from polynas.errors import InputError, cause_of
from polynas.text import counted, first_few


class Layout(NamedTuple):
    name: str
    marker: str  # a pattern that matches a file which gives the layout away
    usual_folder: str  # where its archive, or torchvision, puts it
    open: Callable[[Path], Source]


_OFFICIAL = (
    Layout("cifar10", "batches.meta", "cifar-10-batches-py", arrays.open_cifar10),
    Layout("cifar100", "meta", "cifar-100-python", arrays.open_cifar100),
    Layout("stl10", "train_X.bin", "stl10_binary", arrays.open_stl10),
    Layout("mnist", "train-images?idx3-ubyte*", "MNIST/raw", arrays.open_mnist),
    Layout("flowers102", "setid.mat", "flowers-102", listed.open_flowers102),
    Layout(
        "tiny-imagenet", "val/val_annotations.txt", "tiny-imagenet-200", listed.open_tiny_imagenet
    ),
    Layout("imagenet", "LOC_val_solution.csv", ".", listed.open_kaggle_imagenet),
    Layout("imagenet", "ILSVRC2012_devkit_t12/data/meta.mat", ".", listed.open_devkit_imagenet),
    Layout(
        "speech-commands",
        "testing_list.txt",
        "SpeechCommands/speech_commands_v0.02",
        listed.open_speech_commands,
    ),
)


def open_path(path: Path, data: DataConfig) -> Source:
    """Open what is at `path`. If it holds several data sets, `data.name` picks one."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if path.is_dir():
            return _open_folder(Tree(path), data)
        if path.suffix.lower() in TABLE_SUFFIXES:
            return _by_table(Tree(path.parent), data.changed(labels=path))
        if data.asks_for_a_table:
            raise InputError(f"{path} has its own labels, so it takes no table.")
        return npz.open_npz(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}.") from None


def _open_folder(root: Tree, data: DataConfig) -> Source:
    if data.changed(group_column=None).asks_for_a_table:
        return _by_table(root, data)
    if data.group_column:
        return _by_folders_or_table(root, data)
    inner = root
    while not (found := list(_official_layouts(inner.path))) and len(inner.folders) == 1:
        inner = inner.folders[0]
    if found:
        layout, folder = min(found, key=lambda each: each[0].name != data.name)
        try:
            source = layout.open(folder)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            raise InputError(
                f"{folder} looks like {layout.name}, but is damaged: {error}."
            ) from None
        return replace(
            source, layout=f"the official files of {source.name}" if source.name else source.layout
        )
    return _by_folders_or_table(root, data)


def _by_table(root: Tree, data: DataConfig, by_folder: dict[Item, str] | None = None) -> Source:
    if not (tables := tables_in(root, data.labels)):
        raise InputError(f"{root.path} has no table of labels. Name one with data.labels.")
    if (source := open_tables(root, tables, data, by_folder)) is None:
        raise InputError(
            f"{first_few(tables)} has no column that names files in {root.path}, or none of "
            "labels. Name them with data.file_column and data.label_column."
        )
    return source


def _by_folders_or_table(root: Tree, data: DataConfig) -> Source:
    """Folders that can be classes are the classes, whatever lies beside them."""
    inner = root
    # Unpacking an archive often adds a level.
    while (
        len(inside := inner.folders) == 1 and not split_named(inside[0].name) and inside[0].folders
    ):
        inner = inside[0]
    tables = [] if data.class_level else tables_in(root, None)
    try:
        source = open_class_folders(inner, data.class_level)
    except InputError as error:
        if tables and (labelled := open_tables(root, tables, data)) is not None:
            return labelled
        if data.group_column or (tables and isinstance(error, NoClassFoldersError)):
            return _by_table(root, data)
        raise
    remarks = []
    if tables and (doubt := _disagreement(source, root, tables, data)):
        file = "FILE" if tables[1:] else tables[0].relative_to(root.path)
        remarks.append(
            f"The classes are the folders, but {doubt}. To use the table, "
            f"{setting('labels', file)}. "
            "To ignore it, --set data.class_level=1."
        )
    if data.group_column or tables:
        by_folder = {item: name for item, (_, name) in _places(source).items()}
        if data.group_column:
            source = _by_table(root, data, by_folder)
        else:
            source = replace(source, group_columns=group_columns_in(root, tables, data, by_folder))
    return replace(source, remarks=[*source.remarks, *remarks])


def _places(source: Source) -> dict[Item, tuple[str, str]]:
    """Each sample's split and class."""
    return {
        item: (split, source.classes[label])
        for split, own in source.read().items()
        for item, label in zip(own.items, own.labels, strict=True)
    }


def _disagreement(source: Source, root: Tree, tables: list[Path], data: DataConfig) -> str | None:
    try:
        labelled = open_tables(root, tables, data)
    except InputError as error:
        return f"a table may have others ({cause_of(error)})"
    if labelled is None:
        return None
    ours, theirs = _places(source), _places(labelled)
    shared = [each for each in ours if each in theirs]
    if not are_one_to_one([ours[x][1] for x in shared], [theirs[x][1] for x in shared]):
        return f"a table labels the files otherwise, as {first_few(labelled.classes)}"
    if more := len(theirs) - len(shared):
        return f"a table labels {counted(more, 'file')} more"
    is_split_otherwise = any(ours[x][0] != theirs[x][0] != "train" for x in shared)
    return "a table has splits, which are not used" if is_split_otherwise else None


def _official_layouts(folder: Path) -> Iterator[tuple[Layout, Path]]:
    for layout in _OFFICIAL:
        for root in (folder, folder / layout.usual_folder):
            if any(file.is_file() for file in root.glob(layout.marker)):
                yield layout, root
