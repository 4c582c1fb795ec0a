"""Recognises how the data at a path is laid out."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from polynas.data.layouts import arrays, listed, npz
from polynas.data.layouts.folders import open_class_folders, split_named, subfolders
from polynas.data.source import Source
from polynas.errors import InputError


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


def open_path(path: Path, name: str | None) -> Source:
    """Open the data at `path`. If it holds several data sets, `name` picks one."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        if path.is_file():
            return npz.open_npz(path)
        return _open_folder(path, name)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}.") from None


def _open_folder(folder: Path, name: str | None) -> Source:
    found = list(_official_layouts(folder))
    if found:
        layout, root = min(found, key=lambda each: each[0].name != name)
        try:
            return layout.open(root)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            raise InputError(f"{root} looks like {layout.name}, but is damaged: {error}.") from None
    inside = subfolders(folder)
    # Unpacking an archive often adds a level.
    if len(inside) == 1 and not split_named(inside[0].name) and subfolders(inside[0]):
        return _open_folder(inside[0], name)
    return open_class_folders(folder)


def _official_layouts(folder: Path) -> Iterator[tuple[Layout, Path]]:
    for layout in _OFFICIAL:
        for root in (folder, folder / layout.usual_folder):
            if any(file.is_file() for file in root.glob(layout.marker)):
                yield layout, root
