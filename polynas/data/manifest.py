"""A row for each sample. Every layout only fills it, and everything after reads only it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from polynas.config.datasets import Medium, ValueRange
from polynas.data.source import Item, Pixels
from polynas.errors import InputError

COLUMNS = ("file", "label", "split", "group")  # of a manifest in a file
PACKED = re.compile(r"(.+)#(\d+)")  # there, a sample inside a file: its place, and its number
SPLITS = ("train", "val", "test")


class Sample(NamedTuple):
    item: Item | Pixels  # a file, or an image as H×W×C
    label: str
    split: str | None = None  # if it came with one
    group: str = ""  # such as its patient


@dataclass(frozen=True)
class Manifest:
    classes: Sequence[str]
    listed: Sequence[Sample] = ()
    unpack: Callable[[], Iterable[Sample]] = tuple  # for arrays, which a cache spares reading
    containers: Sequence[str] = ()  # the files that hold arrays or other files
    name: str | None = None  # of the data set, if the layout gives it away
    medium: Medium = "image"
    shape: tuple[int, int, int] | None = None  # channels, height and width, if all share them
    layout: str = "arrays"  # in words
    remarks: Sequence[str] = ()  # what was left out, and what may have been misread
    # The tables' columns that could be groups, each with its value for each of `listed`.
    groupings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_explicit: bool = False  # it was read from a manifest, so nothing is added to it
    # Of arrays of more than 8 bits. They stay as they are, for a model to scale as it learned to.
    own_range: Callable[[], ValueRange] | None = None

    @property
    def files(self) -> list[Item]:
        return [each.item for each in self.listed if not isinstance(each.item, np.ndarray)]

    def examples(self, count: int) -> Sequence[Item]:
        """At least that many files if there are, evenly spread."""
        return self.files[:: max(1, len(self.listed) // count)]

    def by_split(self) -> dict[str, list[Sample]]:
        """In the order of the rows that they become. A lone split is one to divide."""
        try:
            samples = [*self.listed, *self.unpack()]
        except InputError:
            raise
        except (OSError, ValueError, LookupError) as error:
            folder = os.path.commonpath(self.containers)
            raise InputError(f"the data in {folder} is damaged: {error}.") from None
        splits = {split: [x for x in samples if (x.split or "train") == split] for split in SPLITS}
        if not splits["train"] and (not samples or (splits["val"] and splits["test"])):
            raise InputError("the data has no training samples.")
        return {k: x for k, x in splits.items() if x} if splits["train"] else {"train": samples}

    def samples(self) -> list[Sample]:
        return [each for own in self.by_split().values() for each in own]

    def remarking(self, *remarks: str) -> "Manifest":
        return replace(self, remarks=[*self.remarks, *remarks])


def samples_in(
    split: str, items: Iterable[Item | Pixels], numbers: Iterable[int], classes: Sequence[str]
) -> list[Sample]:
    """From labels that count the classes from 0."""
    names, own, labels = dict(enumerate(classes)), list(items), list(numbers)
    if len(own) != len(labels) or not names.keys() >= set(labels):
        raise ValueError(f"the labels of its {split} split do not fit its samples")
    return [Sample(item, names[label], split) for item, label in zip(own, labels, strict=True)]
