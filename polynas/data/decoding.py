"""Decodes all of a source's samples, and measures first what they must share."""

import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import numpy as np

from polynas.config.datasets import DEFAULT_SAMPLE_RATE, ValueRange
from polynas.cores import usable_cores
from polynas.data.audio import rate_needed
from polynas.data.depth import shared_range
from polynas.data.images import deep_extent, fit_array
from polynas.data.preprocessing import Decoding
from polynas.data.source import File, Item, Pixels, Samples, Source, file_of
from polynas.errors import InputError, all_of

T = TypeVar("T")

_CHUNK_BYTES = 4 * 2**20  # decoded at a time, so memory does not grow with the data
_FILES_TO_LOOK_AT = 200
_RECORDINGS_TO_LISTEN_TO = 40


def read_checked(source: Source) -> dict[str, Samples]:
    try:
        splits = source.read()
        if "train" not in splits:
            raise ValueError("it has no training samples")
        for split, (items, labels, _) in splits.items():
            are_known = 0 <= min(labels) <= max(labels) < len(source.classes)
            if len(items) != len(labels) or not are_known:
                raise ValueError(f"the labels of its {split} split do not fit its samples")
    except InputError:
        raise
    except (OSError, ValueError, LookupError) as error:
        folder = os.path.commonpath(source.files)
        raise InputError(f"the data in {folder} is damaged: {error}.") from None
    return splits


def of_each_readable(measure: Callable[[File], T | None], items: Sequence[Item]) -> list[T]:
    """Decoding names the others."""
    found = []
    with warnings.catch_warnings(action="ignore"):
        for item in items:
            with suppress(InputError):
                found.append(measure(file_of(item)))
    return [each for each in found if each is not None]


def measure_value_range(source: Source) -> ValueRange | None:
    """Over the training images of more than 8 bits, if there are any."""
    if source.medium == "audio":
        return None
    if not of_each_readable(deep_extent, source.examples(_FILES_TO_LOOK_AT)):
        return None
    extents = of_each_readable(deep_extent, list(source.read()["train"].items))
    return shared_range(extents) if extents else None


def sample_rate_for(source: Source) -> int | None:
    """A higher rate, if the usual one would filter out what the recordings are about."""
    examples = source.examples(_RECORDINGS_TO_LISTEN_TO)
    rates = of_each_readable(lambda file: rate_needed(file, DEFAULT_SAMPLE_RATE), examples)
    return max(rates) if 10 * len(rates) > len(examples) else None


def decode_all(
    splits: dict[str, Samples], decoding: Decoding, channels: int
) -> Iterator[tuple[str, Pixels]]:
    """Chunks, each with its split. It raises only at the end, to name every bad file."""
    shape, faults = (decoding.resize, decoding.resize, channels), []

    def decode_one(item: Item | Pixels) -> Pixels:
        if isinstance(item, np.ndarray):
            return fit_array(item, channels, decoding.resize, decoding.fit)
        try:
            return decoding.square(file_of(item), channels)
        except InputError as error:
            faults.append(str(error))
            return np.zeros(shape, np.uint8)

    def decode_chunk(items: Sequence[Item] | Pixels) -> Pixels:
        return np.ascontiguousarray(np.stack([decode_one(item) for item in items]))

    threads, per_chunk = min(usable_cores(), 16), max(1, min(256, _CHUNK_BYTES // math.prod(shape)))
    # Pillow warns of odd metadata and of large images, for which we have our own limit.
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
        for split, (items, _, _) in splits.items():
            starts = range(0, len(items), per_chunk)
            for first in range(0, len(starts), threads):
                chunks = [items[x : x + per_chunk] for x in starts[first : first + threads]]
                yield from ((split, chunk) for chunk in pool.map(decode_chunk, chunks))
    if faults:
        raise all_of(sorted(faults), "files cannot be used")
