"""A folder's contents, listed once, as strings: a million `Path`s are slow and large."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from polynas.config.datasets import Medium
from polynas.data.audio import AUDIO_SUFFIXES
from polynas.data.decoding import of_each_readable
from polynas.data.images import IMAGE_SUFFIXES, width_and_height
from polynas.data.source import Item
from polynas.text import first_few, words_of

SUFFIXES: dict[Medium, tuple[str, ...]] = {"image": IMAGE_SUFFIXES, "audio": AUDIO_SUFFIXES}
MEDIA_SUFFIXES = IMAGE_SUFFIXES + AUDIO_SUFFIXES

_CLUTTER = (
    *("__MACOSX", "__pycache__", "_background_noise_", "@eaDir", "mlruns"),
    *("Thumbs.db", "desktop.ini"),
)
# As a word of a name, as in "seg_train" and "Test Set".
_SPLIT_WORDS = {
    split: re.compile(rf"(^|[^a-z])({words})(set)?($|[^a-z])")
    for split, words in (
        ("train", "train|training"),
        ("val", "val|valid|validation|dev"),
        ("test", "test|testing"),
    )
}


@dataclass(frozen=True, eq=False)
class Tree:
    path: Path
    ancestors: frozenset[Path] = frozenset()

    @functools.cached_property
    def name(self) -> str:
        # macOS stores "é" as two characters, and other systems as one.
        return unicodedata.normalize("NFC", os.fsencode(self.path.name).decode(errors="replace"))

    @functools.cached_property
    def _entries(self) -> list["str | Tree"]:
        if (real := self.path.resolve()) in self.ancestors:  # a link to a folder above
            return []
        with os.scandir(self.path) as entries:
            kept = [
                x for x in entries if not x.name.startswith((".", "~$")) and x.name not in _CLUTTER
            ]
        kept.sort(key=lambda each: each.name)
        found = (Tree(Path(x), self.ancestors | {real}) if x.is_dir() else x.path for x in kept)
        return [each for each in found if isinstance(each, str) or not _is_a_run_folder(each.path)]

    @functools.cached_property
    def folders(self) -> list["Tree"]:
        return [each for each in self._entries if isinstance(each, Tree)]

    @property
    def own_files(self) -> list[str]:
        return [each for each in self._entries if isinstance(each, str)]

    def files(self) -> Iterator[str]:
        """At any depth."""
        for entry in self._entries:
            yield from [entry] if isinstance(entry, str) else entry.files()

    @functools.cached_property
    def media(self) -> list[str]:
        """Images and recordings at any depth."""
        return ending_in(MEDIA_SUFFIXES, self.files())


def ending_in(suffixes: tuple[str, ...], files: Iterable[str]) -> list[str]:
    return [each for each in files if each.lower().endswith(suffixes)]


def files_in(folder: Path, medium: Medium) -> list[str]:
    """At any depth."""
    if medium == "vector":
        return ending_in((".npy",), Tree(folder).files())
    return ending_in(IMAGE_SUFFIXES if medium == "image" else AUDIO_SUFFIXES, Tree(folder).media)


def main_medium(items: Sequence[Item]) -> Medium:
    if items and not isinstance(items[0], str):
        return "image" if of_each_readable(width_and_height, items[:20]) else "audio"
    return "audio" if 2 * len(ending_in(AUDIO_SUFFIXES, map(str, items))) > len(items) else "image"


@functools.lru_cache(4096)
def split_named(name: str) -> str | None:
    return next((split for split, x in _SPLIT_WORDS.items() if x.search(name.lower())), None)


def sole_split_named(name: str) -> str | None:
    """None for one such as "train_val"."""
    found = [split for split, words in _SPLIT_WORDS.items() if words.search(name.lower())]
    return found[0] if len(found) == 1 else None


def split_of_a_list(name: str) -> str | None:
    """Also by names such as "TestLabels". A "trainval" is for training, and will be divided."""
    return sole_split_named(re.sub(r"train ?val\w*", "train", " ".join(words_of(name))))


@functools.lru_cache(4096)
def split_hinted_at(name: str) -> str | None:
    """Also by names such as "TrainData" and "eval"."""
    words = words_of(name)
    return split_named(" ".join(words)) or ("val" if {"eval", "evaluation"} & {*words} else None)


def folder_of(file: str) -> str:
    return file.rpartition(os.sep)[0]


def name_of(file: str) -> str:
    return file.rpartition(os.sep)[2]


def stem_of(file: str) -> str:
    return name_of(file).rpartition(".")[0] or name_of(file)


def kinds_of(files: Iterable[str]) -> str:
    """Such as "12 .m4a, 1 .txt"."""
    kinds = Counter(
        name_of(x).removeprefix(stem_of(x)).lower() or "without an ending" for x in files
    )
    return first_few(f"{count:,} {kind}" for kind, count in kinds.most_common())


def _is_a_run_folder(folder: Path) -> bool:
    """Someone may run polynas from inside their data folder, and a report has pictures."""
    return all(os.access(folder / name, os.F_OK) for name in ("study.db", "space.yaml"))
