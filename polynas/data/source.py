"""What a layout finds on disk, before anything is decoded."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import Medium

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]


class Samples(NamedTuple):
    items: Sequence[str] | Pixels  # files, or images as N×H×W×C
    labels: Sequence[int] | Indices


@dataclass(frozen=True)
class Source:
    classes: Sequence[str]
    files: Sequence[str]  # a change to any of them refreshes the cache
    read: Callable[[], dict[str, Samples]]  # "train", and "val" and "test" where they exist
    name: str | None = None  # of the data set, if the layout gives it away
    medium: Medium = "image"
    shape: tuple[int, int] | None = None  # channels and shorter side, if all samples share them
    listing: str = ""  # a digest of which file has which label and split

    @classmethod
    def of_files(
        cls,
        classes: Sequence[str],
        splits: dict[str, Samples],
        name: str | None = None,
        medium: Medium = "image",
    ) -> "Source":
        filled = {split: samples for split, samples in splits.items() if len(samples.items)}
        files = [str(file) for samples in filled.values() for file in samples.items]
        labels = {split: list(samples.labels) for split, samples in filled.items()}
        listing = hashlib.sha256(repr(labels).encode()).hexdigest()
        return cls(classes, files, lambda: filled, name, medium, listing=listing)


def samples_of(labelled: Sequence[tuple[str, int]]) -> Samples:
    return Samples([file for file, _ in labelled], [label for _, label in labelled])
