"""A folder for each class, with or without train, val and test folders above them."""

import os
import re
import unicodedata
from pathlib import Path

from polynas.config.datasets import Medium
from polynas.data.audio import AUDIO_SUFFIXES
from polynas.data.images import IMAGE_SUFFIXES
from polynas.data.source import Samples, Source, samples_of
from polynas.errors import InputError

FilesByClass = dict[str, list[str]]

# As a word of a folder's name, as in "seg_train" and "Test Set".
_SPLIT_WORDS = {
    "train": "train|training",
    "val": "val|valid|validation|dev",
    "test": "test|testing",
}
_CLUTTER = ("__MACOSX", "__pycache__", "_background_noise_", "@eaDir", "mlruns")
_CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)


def open_class_folders(root: Path) -> Source:
    labelled = _files_by_split(root)
    medium = _main_medium(labelled["train"])
    suffixes = AUDIO_SUFFIXES if medium == "audio" else IMAGE_SUFFIXES
    for by_class in labelled.values():
        for name, files in by_class.items():
            by_class[name] = [file for file in files if file.lower().endswith(suffixes)]
    classes = sorted({name for by_class in labelled.values() for name in by_class})
    for name in classes:
        if not any(by_class.get(name) for by_class in labelled.values()):
            raise InputError(
                f"the class '{name}' in {root} has no {medium} files. Fill or remove its folder."
            )
    samples = {split: labelled_samples(by_class, classes) for split, by_class in labelled.items()}
    return Source.of_files(classes, samples, _name_by_classes(classes, medium), medium)


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        found = [Path(each) for each in entries if each.is_dir() and _is_content(each.name)]
    return sorted(each for each in found if not _is_our_output(each))


def files_by_class(folder: Path) -> FilesByClass:
    by_class: FilesByClass = {}
    for each in subfolders(folder):
        # macOS stores "é" as two characters, and other systems as one.
        name = os.fsencode(each.name).decode(errors="replace")
        by_class.setdefault(unicodedata.normalize("NFC", name), []).extend(media_files(each))
    return by_class


def media_files(folder: Path, ancestors: frozenset[Path] = frozenset()) -> list[str]:
    """Images and recordings at any depth, as strings: a million `Path`s are slow and large."""
    if (real := folder.resolve()) in ancestors:  # a link to a folder above
        return []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            if not _is_content(entry.name):
                continue
            if entry.is_dir():
                files += media_files(Path(entry), ancestors | {real})
            elif entry.name.lower().endswith(IMAGE_SUFFIXES + AUDIO_SUFFIXES):
                files.append(entry.path)
    return files


def labelled_samples(by_class: FilesByClass, classes: list[str]) -> Samples:
    return samples_of(
        [(file, label) for label, name in enumerate(classes) for file in by_class.get(name, ())]
    )


def _is_content(name: str) -> bool:
    return not name.startswith(".") and name not in _CLUTTER


def _is_our_output(folder: Path) -> bool:
    """Someone may run polynas from inside their data folder."""
    markers = ("*/study.db",) if folder.name == "runs" else ("study.db", "train.log")
    return any(any(folder.glob(marker)) for marker in markers)


def _files_by_split(root: Path) -> dict[str, FilesByClass]:
    folders = _split_folders(root)
    train = files_by_class(folders.pop("train"))
    if len(train) < 2:
        raise InputError(
            f"{root} needs a folder for each class, and at least two: cats/1.jpg, dogs/1.jpg, … "
            "They may be inside train, val and test folders."
        )
    splits, spellings = {"train": train}, {name.casefold(): name for name in train}
    for split, folder in folders.items():
        by_class = {
            name if name in train else spellings.get(name.casefold(), name): files
            for name, files in files_by_class(folder).items()
        }
        if by_class.keys() & train:
            splits[split] = by_class
        elif len(by_class) > 1:  # with fewer it is unlabelled, and of no use
            raise InputError(f"no class in {folder} is named like one in the training folder.")
    return splits


def _split_folders(root: Path) -> dict[str, Path]:
    inside = subfolders(root)
    named = {split: [x for x in inside if split_named(x.name) == split] for split in _SPLIT_WORDS}
    found = {split: _unwrapped(folders[0]) for split, folders in named.items() if folders}
    classes = [{each.name.casefold() for each in subfolders(folder)} for folder in found.values()]
    if not any(classes):  # "train" can be a class too, beside "bus" and "car"
        return {"train": root}
    share_classes = len(classes) > 1 and any(classes[0] & other for other in classes[1:])
    if not share_classes and any(media_files(x) for x in inside if not split_named(x.name)):
        return {"train": root}
    for first, *others in filter(None, named.values()):
        if others:
            raise InputError(f"{root} has both {first.name} and {others[0].name}. Keep one.")
    if "train" not in found:
        raise InputError(f"{root} has no train folder.")
    return found


def split_named(name: str) -> str | None:
    patterns = {
        split: rf"(^|[^a-z])({words})(set)?($|[^a-z])" for split, words in _SPLIT_WORDS.items()
    }
    return next((split for split, each in patterns.items() if re.search(each, name.lower())), None)


def _unwrapped(folder: Path) -> Path:
    """Unpacking train.zip into train gives train/train."""
    inside = subfolders(folder)
    return inside[0] if len(inside) == 1 and split_named(inside[0].name) else folder


def _main_medium(by_class: FilesByClass) -> Medium:
    is_audio = [
        file.lower().endswith(AUDIO_SUFFIXES) for each in by_class.values() for file in each
    ]
    return "audio" if 2 * sum(is_audio) > len(is_audio) else "image"


def _name_by_classes(classes: list[str], medium: Medium) -> str | None:
    if medium == "image" and tuple(classes) == _CIFAR10_CLASSES:
        return "cifar10"
    if medium == "image" and all(re.fullmatch(r"n\d{8}", name) for name in classes):
        return "imagenet"
    return None
