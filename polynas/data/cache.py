"""Decodes a manifest once into a file of uint8 pixels, which all workers on a machine share."""

import functools
import hashlib
import json
import logging
import math
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from polynas.checksums import sha256_of
from polynas.container import Container
from polynas.data.decoding import decode_all, measure_value_range
from polynas.data.manifest import Manifest
from polynas.data.preprocessing import Decoding
from polynas.data.source import Indices, Pixels
from polynas.errors import InputError, RunError
from polynas.files import atomically, cache_root, make_folder, remove

Progress = Callable[[int, int], None]  # samples decoded, and their total

_FORMAT_VERSION = 6
_INDEX_FILE = "index.safetensors"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DecodingRequest:
    """What to decode, and how."""

    manifest: Manifest
    origin: str  # names the data, so that a new state of it replaces the old
    decoding: Decoding
    channels: int
    measures_range: bool  # rather than take the decoding's

    @property
    def home(self) -> Path:
        key = [_FORMAT_VERSION, self.origin, self.manifest.name, self.channels, self.measures_range]
        return cache_root() / "decoded" / sha256_of([*key, self.decoding.to_tree()])[:16]

    @functools.cached_property
    def folder(self) -> Path:
        return self.home / "entries" / _fingerprint(self.manifest)


class Decoded:
    """A cache entry. Rows are read on demand, and the page cache keeps the busy ones.

    Each row is checked when it is first read, so opening takes no longer as the data grows.
    """

    def __init__(self, request: DecodingRequest, progress: Progress | None = None) -> None:
        self._request, self._folder, home = request, request.folder, request.home
        self._entry = f"{home.name}/{self._folder.name}"
        make_folder(home)
        self._lock = FileLock(home / "lock")
        with self._lock:
            if not self._folder.exists():
                self._write(progress)
            if not self._open():
                self._mend(progress)

    def read(self, rows: Indices) -> Pixels:
        # Unlike a memory map, reading leaves the process no larger as it walks the file.
        pixels = np.empty((len(rows), *self.shape), self.decoding.dtype)
        for row, target in zip(rows.tolist(), pixels, strict=True):
            if not self._read_row(row, target):
                self._recover(row, target)
        return pixels

    @property
    def split_digests(self) -> dict[str, str]:
        """Of the samples in each, in whatever order."""
        sums = {split: np.sort(self.checksums[rows]) for split, rows in self.splits.items()}
        return {split: hashlib.sha256(each.data).hexdigest()[:16] for split, each in sums.items()}

    @property
    def groups_digest(self) -> str:
        """Of which samples belong together, whatever their groups are called."""
        return hashlib.sha256(self.groups.tobytes()).hexdigest()[:16]

    def file_beside(self, name: str) -> Path:
        """For what is computed from these rows. It goes when they change."""
        return self._folder / name

    def _read_row(self, row: int, target: Pixels) -> bool:
        self._file.seek(row * target.nbytes)
        if self._file.readinto(target.data) != target.nbytes:
            return False
        if not self._checked[row]:
            self._checked[row] = zlib.crc32(target.data) == self.checksums[row]
        return bool(self._checked[row])

    def _recover(self, row: int, target: Pixels) -> None:
        digest = self.digest
        with self._lock:
            # Another process may have mended it already.
            if not (self._open() and self._read_row(row, target)):
                self._mend(None)
        if self.digest != digest or not self._read_row(row, target):
            raise InputError(f"{self._request.origin} has changed while it was in use.")

    def _open(self) -> bool:
        """Return whether the entry is whole, as far as that is known without its pixels."""
        try:
            stored = Container.read(self._folder / _INDEX_FILE, "data index")
            self._close()
            # Held open, so that a refresh by another search cannot take the rows away.
            self._file = (self._folder / "pixels.bin").open("rb", buffering=0)
        except (OSError, ValueError):
            return False
        index, columns = stored.header, stored.arrays
        if index["entry"] != self._entry:  # whole, but of other data
            return False
        self.shape: tuple[int, int, int] = tuple(index["shape"])
        self.splits: dict[str, Indices] = {k: np.arange(*v) for k, v in index["splits"].items()}
        self.mean: tuple[float, ...] = tuple(index["mean"])
        self.std: tuple[float, ...] = tuple(index["std"])
        self.digest: str = index["digest"]
        self.decoding = Decoding.parse(index["decoding"])
        self.labels: Indices = columns["labels"]
        self.originals: Indices = columns["originals"]
        """For each row, the first with the same pixels."""
        self.groups: Indices = columns["groups"]
        """For each row, the first of its group."""
        self.checksums, self._checked = columns["checksums"], np.zeros(len(self.labels), bool)
        return True

    def _mend(self, progress: Progress | None) -> None:
        _log.warning("The cache of %s was damaged, so it is decoded again.", self._request.origin)
        self._write(progress)
        if not self._open():
            raise RunError(f"{self._folder} does not keep what is written. Check its disk.")

    def _write(self, progress: Progress | None) -> None:
        remove(self._folder.parent)
        with atomically(self._folder) as scratch:
            _write_entry(scratch, self._entry, self._request, progress)

    def _close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    __del__ = _close


def decoded_for(request: DecodingRequest, progress: Progress | None) -> Decoded:
    """A bundle asks for the range that its training measured, and can share that one's entry."""
    unranged = request.decoding.changed(value_range=None)
    measuring = replace(request, decoding=unranged, measures_range=True)
    if not request.measures_range and measuring.folder.exists():
        found = Decoded(measuring, progress)
        if found.decoding == request.decoding:
            return found
    return Decoded(request, progress)


def _fingerprint(manifest: Manifest) -> str:
    digest = hashlib.sha256(json.dumps(list(manifest.classes)).encode())
    for _, *about in manifest.listed:
        digest.update(ascii(about).encode())
    for file in (*manifest.containers, *map(str, manifest.files)):
        digest.update(ascii(file).encode())
        with suppress(OSError):  # decoding names it
            status = os.stat(file)  # noqa: PTH116 (a Path for each file would triple the time)
            digest.update(f" {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()[:16]


def _write_entry(
    folder: Path, entry: str, request: DecodingRequest, progress: Progress | None
) -> None:
    decoding = request.decoding
    if request.measures_range:
        decoding = decoding.changed(value_range=measure_value_range(request.manifest))
    splits = request.manifest.by_split()
    own_range = request.manifest.own_range
    shape = (decoding.resize, decoding.resize, request.channels)
    samples = [each for own in splits.values() for each in own]
    numbers = {name: number for number, name in enumerate(request.manifest.classes)}
    labels = np.array([numbers[each.label] for each in samples], np.int64)
    folder.mkdir()
    if (needed := len(labels) * math.prod(shape) * decoding.dtype.itemsize) > shutil.disk_usage(
        folder
    ).free:
        raise InputError(
            f"the decoded data needs {needed / 1e9:.1f} GB, more than is free in {cache_root()}. "
            "Set POLYNAS_CACHE to a larger disk, or lower data.image_size."
        )
    digest, histograms = hashlib.sha256(labels.tobytes()), np.zeros((request.channels, 256))
    hashes, checksums = np.empty(len(labels), "S12"), np.empty(len(labels), np.int64)
    done = 0
    with (folder / "pixels.bin").open("wb") as file:
        for split, chunk in decode_all(splits, decoding, request.channels, own_range):
            file.write(chunk.data)
            digest.update(chunk.data)
            for row, pixels in enumerate(chunk, start=done):
                hashes[row] = hashlib.sha256(pixels.data).digest()[:12]
                checksums[row] = zlib.crc32(pixels.data)
            if split == "train" and decoding.medium != "vector":
                planes = chunk.reshape(-1, request.channels).T
                histograms += [np.bincount(plane, minlength=256) for plane in planes]
            done += len(chunk)
            if progress is not None:
                progress(done, len(labels))
    groups = np.array([each.group for each in samples if each.group], object)
    columns = {"labels": labels, "originals": _firsts(hashes), "checksums": checksums}
    columns["groups"] = _firsts(groups) if len(groups) else np.arange(done)
    shares = histograms / histograms.sum(axis=1, keepdims=True).clip(1)
    levels = np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, levels[1] ** 2))
    ends = np.cumsum([0, *(map(len, splits.values()))]).tolist()
    index = {
        "entry": entry,
        "shape": shape,
        "splits": {split: ends[place : place + 2] for place, split in enumerate(splits)},
        "mean": mean.round(6).tolist(),
        "std": std.round(6).tolist(),
        "digest": digest.hexdigest()[:16],
        "decoding": decoding.to_tree(),
    }
    (folder / _INDEX_FILE).write_bytes(Container("data index", index, columns).to_bytes())


def _firsts(values: np.ndarray) -> Indices:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]
