"""Recognises how the data at a path is laid out, and fills a manifest from it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.layouts import arrays, listed, npz
from polynas.data.layouts.folders import open_class_folders
from polynas.data.layouts.joining import with_tables
from polynas.data.layouts.leftovers import about_archives, leftovers, tables_in
from polynas.data.manifest import Manifest
from polynas.data.tables import TABLE_SUFFIXES
from polynas.data.tree import Tree, split_named
from polynas.errors import InputError
from polynas.text import first_few

Opener = Callable[[Path], Manifest]

# The name, a file that gives the layout away, and where its archive or torchvision puts it.
_OFFICIAL: tuple[tuple[str, str, str, Opener], ...] = (
    ("cifar10", "batches.meta", "cifar-10-batches-py", arrays.open_cifar10),
    ("cifar100", "meta", "cifar-100-python", arrays.open_cifar100),
    ("stl10", "train_X.bin", "stl10_binary", arrays.open_stl10),
    ("mnist", "train-images?idx3-ubyte*", "MNIST/raw", arrays.open_mnist),
    ("flowers102", "setid.mat", "flowers-102", listed.open_flowers102),
    ("tiny-imagenet", "val/val_annotations.txt", "tiny-imagenet-200", listed.open_tiny_imagenet),
    ("imagenet", "LOC_val_solution.csv", ".", listed.open_kaggle_imagenet),
    ("imagenet", "ILSVRC2012_devkit_t12/data/meta.mat", ".", listed.open_devkit_imagenet),
    (
        "speech-commands",
        "testing_list.txt",
        "SpeechCommands/speech_commands_v0.02",
        listed.open_speech,
    ),
)


def open_path(path: Path, data: DataConfig) -> Manifest:
    """Open what is at `path`. If it holds several data sets, `data.name` picks one."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if path.is_dir():
            root = Tree(path)
            official = None if data.asks_for_a_table else _open_official(root, data.name)
            return official or (found := _open_own(root, data)).remarking(*leftovers(root, found))
        if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".json"):
            root, data = Tree(path.parent), data.changed(labels=path, combine=False)
            return with_tables(root, data, None) or _open_own(root, data)
        if data.asks_for_a_table:
            raise InputError(f"{path} has its own labels, so it takes no table.")
        return npz.open_npz(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}.") from None


def _open_own(root: Tree, data: DataConfig) -> Manifest:
    def holders(tree: Tree) -> list[Tree]:
        return [each for each in tree.folders if each.media or data.guess]

    inner, folders, fault = root, None, InputError(f"{root.path} has no table of labels.")
    # Unpacking an archive often adds a level.
    while len(only := holders(inner)) == 1 and not split_named(only[0].name) and holders(only[0]):
        inner = only[0]
    try:
        folders = open_class_folders(inner, data)
    except InputError as error:
        fault = error
    if folders and not (data.combine or data.asks_for_a_table):
        return folders
    if manifest := with_tables(root, data, folders):
        return manifest
    notes = list(about_archives(root))
    if tables := [data.labels] if data.labels else tables_in(root):
        notes.append(
            f"{first_few(tables)} gives no labels for the files here. It needs a column of their "
            "names and one of labels, which data.labels, file_column and label_column can name."
        )
    if notes and not data.guess:
        raise InputError(
            " ".join(notes if data.asks_for_labels else [*notes, f"Otherwise, {fault}"])
        )
    raise fault


def _open_official(tree: Tree, name: str | None) -> Manifest | None:
    while not (found := list(_official_layouts(tree.path))) and len(tree.folders) == 1:
        tree = tree.folders[0]
    if not found:
        return None
    name, folder, open_layout = min(found, key=lambda each: each[0] != name)
    try:
        manifest = open_layout(folder)
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(f"{folder} looks like {name}, but is damaged: {error}.") from None
    return replace(manifest, layout=f"the official files of {name}") if manifest.name else manifest


def _official_layouts(folder: Path) -> Iterator[tuple[str, Path, Opener]]:
    for name, marker, usual_folder, open_layout in _OFFICIAL:
        for root in (folder, folder / usual_folder):
            if any(file.is_file() for file in root.glob(marker)):
                yield name, root, open_layout
