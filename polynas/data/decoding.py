"""Decodes all of a manifest's samples, and measures first what they must share."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, cast

import numpy as np

from polynas.config.datasets import DEFAULT_SAMPLE_RATE, ValueRange
from polynas.cores import usable_cores
from polynas.data.audio import rate_needed
from polynas.data.depth import array_in_8_bits, shared_range
from polynas.data.images import deep_extent, fit_array
from polynas.data.manifest import Manifest, Sample
from polynas.data.preprocessing import Decoding
from polynas.data.source import File, Item, Pixels, file_of
from polynas.errors import InputError, all_of

T = TypeVar("T")

_CHUNK_BYTES = 4 * 2**20  # decoded at a time, so memory does not grow with the data
_FILES_TO_LOOK_AT = 200
_RECORDINGS_TO_LISTEN_TO = 40


def of_each_readable(measure: Callable[[File], T | None], items: Sequence[Item]) -> list[T]:
    """Decoding names the others."""
    found = []
    with warnings.catch_warnings(action="ignore"):
        for item in items:
            with suppress(InputError):
                found.append(measure(file_of(item)))
    return [each for each in found if each is not None]


def measure_value_range(manifest: Manifest) -> ValueRange | None:
    """Over the training images of more than 8 bits, if there are any."""
    if manifest.medium != "image":
        return None
    if manifest.own_range is not None:
        own = manifest.own_range()
        return None if own in ((0, 1), (0, 255)) else own  # other arrays show those by themselves
    if not of_each_readable(deep_extent, manifest.examples(_FILES_TO_LOOK_AT)):
        return None
    training = [each.item for each in manifest.by_split()["train"]]
    extents = of_each_readable(deep_extent, cast(list[Item], training))
    return shared_range(extents) if extents else None


def sample_rate_for(manifest: Manifest) -> int | None:
    """A higher rate, if the usual one would filter out what the recordings are about."""
    examples = manifest.examples(_RECORDINGS_TO_LISTEN_TO)
    rates = of_each_readable(lambda file: rate_needed(file, DEFAULT_SAMPLE_RATE), examples)
    return max(rates) if 10 * len(rates) > len(examples) else None


def decode_all(
    splits: dict[str, list[Sample]],
    decoding: Decoding,
    channels: int,
    own_range: Callable[[], ValueRange] | None,
) -> Iterator[tuple[str, Pixels]]:
    """Chunks, each with its split. It raises only at the end, to name every bad file."""
    shape, faults = (decoding.resize, decoding.resize, channels), []
    levels = own_range and (decoding.value_range or own_range())

    def decode_one(item: Item | Pixels) -> Pixels:
        if isinstance(item, np.ndarray):
            if levels and item.dtype != np.uint8:
                item = array_in_8_bits(item, *levels)
            return fit_array(item, channels, decoding.resize, decoding.fit)
        try:
            return decoding.square(file_of(item), channels)
        except InputError as error:
            faults.append(str(error))
            return np.zeros(shape, np.uint8)

    def decode_chunk(samples: list[Sample]) -> Pixels:
        return np.ascontiguousarray(np.stack([decode_one(each.item) for each in samples]))

    threads, per_chunk = min(usable_cores(), 16), max(1, min(256, _CHUNK_BYTES // math.prod(shape)))
    # Pillow warns of odd metadata and of large images, for which we have our own limit.
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
        for split, items in splits.items():
            starts = range(0, len(items), per_chunk)
            for first in range(0, len(starts), threads):
                chunks = [items[x : x + per_chunk] for x in starts[first : first + threads]]
                yield from ((split, chunk) for chunk in pool.map(decode_chunk, chunks))
    if faults:
        raise all_of(sorted(faults), "files cannot be used")
