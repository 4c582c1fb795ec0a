"""A folder's contents, listed once, as strings: a million `Path`s are slow and large."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from polynas.config.datasets import Medium
from polynas.data.audio import AUDIO_SUFFIXES
from polynas.data.images import IMAGE_SUFFIXES
from polynas.text import first_few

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
SPLITS = tuple(_SPLIT_WORDS)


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
            kept = [x for x in entries if not x.name.startswith(".") and x.name not in _CLUTTER]
        kept.sort(key=lambda each: each.name)
        found = (Tree(Path(x), self.ancestors | {real}) if x.is_dir() else x.path for x in kept)
        return [each for each in found if isinstance(each, str) or not _is_our_output(each.path)]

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


def main_medium(media: list[str]) -> Medium:
    return "audio" if 2 * len(ending_in(AUDIO_SUFFIXES, media)) > len(media) else "image"


@functools.lru_cache(4096)
def split_named(name: str) -> str | None:
    return next((split for split, x in _SPLIT_WORDS.items() if x.search(name.lower())), None)


def split_hinted_at(name: str) -> str | None:
    """Also by names such as "TrainData" and "eval"."""
    words = words_of(name)
    return split_named(" ".join(words)) or ("val" if {"eval", "evaluation"} & {*words} else None)


def words_of(name: str) -> list[str]:
    """In lower case, as of "TrainData" or "cv_fold2"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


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


def _is_our_output(folder: Path) -> bool:
    """Someone may run polynas from inside their data folder."""
    if folder.name == "runs":
        return any(folder.glob("*/study.db"))
    return any(os.access(folder / marker, os.F_OK) for marker in ("study.db", "train.log"))
