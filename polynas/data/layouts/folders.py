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

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CLUTTER = ("__MACOSX", "__pycache__", "_background_noise_", "@eaDir")
_CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)


def open_class_folders(root: Path) -> Source:
    splits = {split: files_by_class(folder) for split, folder in _split_folders(root).items()}
    # A test folder without class folders has no labels, and is of no use.
    labelled = {split: each for split, each in splits.items() if each.keys() & splits["train"]}
    if len(splits["train"]) < 2:
        raise InputError(
            f"{root} needs a folder for each class, and at least two: cats/1.jpg, dogs/1.jpg, … "
            "They may be inside train, val and test folders."
        )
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
        return sorted(Path(each) for each in entries if each.is_dir() and _is_content(each.name))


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


def _split_folders(root: Path) -> dict[str, Path]:
    inside = subfolders(root)
    found: dict[str, Path] = {}
    for folder in inside:
        split = _SPLIT_FOLDERS.get(folder.name.lower())
        if split is not None and found.setdefault(split, folder) != folder:
            raise InputError(f"{root} has both {found[split].name} and {folder.name}. Keep one.")
    # "train" can also be a class, beside "bus" and "car"; then it holds files and no classes.
    if "train" in found and (len(found) == len(inside) or len(subfolders(found["train"])) > 1):
        return found
    if len(found) == len(inside) > 0 and all(map(subfolders, inside)):
        raise InputError(f"{root} has no train folder.")
    return {"train": root}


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
