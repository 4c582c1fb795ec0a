"""How a manifest names a sample that is inside a file: `scans.npz#12`, or `a.parquet#image#12`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polynas.config.datasets import DataConfig, ValueRange, dataset_named
from polynas.data.manifest import PACKED, Manifest
from polynas.data.source import Item, Pixels
from polynas.data.tables import read_tables
from polynas.data.tree import main_medium
from polynas.errors import InputError


def place_of(item: Item | Pixels, row: int, manifest: Manifest, data: DataConfig) -> str:
    if not isinstance(item, np.ndarray):
        return item if isinstance(item, str) else item.place
    if data.path is not None and data.path.is_dir():  # which may hold several data sets
        return f"{Path(manifest.containers[0]).parent}#{row}"
    return f"{data.path or data.name}#{row}"


def with_packed_samples(
    manifest: Manifest, open_data: Callable[[DataConfig], Manifest]
) -> Manifest:
    """Such names give way to what they name."""
    names = [PACKED.fullmatch(str(each)) for each in manifest.files if manifest.is_explicit]
    if not names or not all(names):
        return manifest
    containers, written = list(manifest.containers), Path(manifest.containers[0])
    ranges: list[ValueRange] = []

    @functools.cache
    def items_at(place: str) -> Sequence[Item | Pixels]:
        file, is_parquet, column = place.partition(".parquet#")
        if (path := written.parent / (f"{file}.parquet" if is_parquet else place)) == written:
            raise InputError(f"{written} names itself as a file.")
        if is_parquet:
            containers.append(str(path))
            return read_tables(path, "utf-8")[0].embedded.get(column, ())
        name = dataset_named(place)
        whole = open_data(DataConfig(name=name, path=None if name else path))
        containers.extend(whole.containers)
        ranges.extend([whole.own_range()] if whole.own_range else ())
        return [each.item for each in whole.samples()]

    listed = []
    for sample, name in zip(manifest.listed, filter(None, names), strict=True):
        if int(name[2]) >= len(items := items_at(name[1])):
            raise InputError(f"{written} names {name[0]}, but there are {len(items):,} samples.")
        listed.append(sample._replace(item=items[int(name[2])]))
    unpacked = replace(manifest, listed=listed, containers=containers)
    if not isinstance(first := listed[0].item, np.ndarray):
        return replace(unpacked, medium=main_medium(unpacked.files))
    if ranges:
        lows, highs = zip(*ranges, strict=True)
        unpacked = replace(unpacked, own_range=lambda: (min(lows), max(highs)))
    elif first.dtype == np.float32:
        return replace(unpacked, medium="vector", shape=(first.size, 1, 1))
    return replace(unpacked, shape=(min(first.shape[2], 3), first.shape[0], first.shape[1]))
