"""What a layout finds on disk, before anything is decoded."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import Medium

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]


class InMemory(io.BytesIO):
    """A file's bytes, with what messages should call them."""

    def __init__(self, content: bytes, title: str) -> None:
        super().__init__(content)
        self._title = title

    def __str__(self) -> str:
        return self._title


File = str | InMemory


class Embedded(Protocol):
    """A file inside another."""

    def open(self) -> InMemory: ...


Item = str | Embedded


def file_of(item: Item) -> File:
    return item if isinstance(item, str) else item.open()


class Samples(NamedTuple):
    items: Sequence[Item] | Pixels  # files, or images as N×H×W×C
    labels: Sequence[int] | Indices
    groups: Sequence[str] = ()  # such as each sample's patient


@dataclass(frozen=True)
class Source:
    classes: Sequence[str]
    files: Sequence[str]  # a change to any of them refreshes the cache
    read: Callable[[], dict[str, Samples]]  # "train", and "val" and "test" where they exist
    name: str | None = None  # of the data set, if the layout gives it away
    medium: Medium = "image"
    shape: tuple[int, int, int] | None = (
        None  # channels, height and width, if all samples share them
    )
    listing: str = ""  # a digest of which file has which label, group and split
    items: Sequence[Item] = ()  # of all splits, unless the samples are arrays
    layout: str = "arrays"  # in words
    remarks: Sequence[str] = ()  # what was left out, and what may have been misread
    group_columns: Sequence[str] = ()  # unused ones, which say what samples belong together

    @classmethod
    def of_files(
        cls,
        classes: Sequence[str],
        splits: dict[str, Samples],
        name: str | None = None,
        medium: Medium = "image",
        layout: str = "files with lists of their labels or splits",
        remarks: Sequence[str] = (),
    ) -> "Source":
        filled = {split: samples for split, samples in splits.items() if len(samples.items)}
        items: list[Item] = [item for samples in filled.values() for item in samples.items]
        files = [each for each in items if isinstance(each, str)]
        labels = {split: (list(x.labels), list(x.groups)) for split, x in filled.items()}
        listing = hashlib.sha256(ascii(labels).encode()).hexdigest()
        return cls(
            classes, files, lambda: filled, name, medium, None, listing, items, layout, remarks
        )

    def examples(self, count: int) -> Sequence[Item]:
        """At least that many if there are, evenly spread."""
        return self.items[:: max(1, len(self.items) // count)]


def samples_of(labelled: Sequence[tuple[str, int]]) -> Samples:
    return Samples([file for file, _ in labelled], [label for _, label in labelled])
