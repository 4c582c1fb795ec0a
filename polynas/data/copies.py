"""Finds a model's training samples, and their groups, among other data."""

import hashlib
from collections.abc import Iterator

import numpy as np

from polynas.data.cache import Decoded
from polynas.data.dataset import Dataset
from polynas.data.source import Indices

_ROWS_AT_A_TIME = 256


def not_among(data: Decoded, rows: Indices, other: Decoded, seen: Indices) -> Indices:
    """Those of `rows` whose pixels are not those of one of `other`'s `seen` rows."""
    suspects = rows[np.isin(data.checksums[rows], other.checksums[seen])]
    known = set(_hashes(other, seen[np.isin(other.checksums[seen], data.checksums[suspects])]))
    copies = suspects[[each in known for each in _hashes(data, suspects)]]
    return rows[~np.isin(rows, copies)]


def outside_groups(data: Dataset, rows: Indices, other: Dataset, seen: Indices) -> Indices:
    """Those of `rows` whose group is not named like that of one of `other`'s `seen` rows."""
    if not (data.task.data.grouping and other.task.data.grouping):
        return rows
    ours, theirs = (np.array([x.group for x in each.manifest.samples()]) for each in (data, other))
    return rows[~np.isin(ours[rows], theirs[seen])]


def _hashes(data: Decoded, rows: Indices) -> Iterator[bytes]:
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        for pixels in data.read(rows[start : start + _ROWS_AT_A_TIME]):
            yield hashlib.sha256(pixels.data).digest()
