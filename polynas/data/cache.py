"""Decodes a source once into a file of uint8 pixels, which all workers on a machine share."""

import hashlib
import json
import math
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from polynas.cores import usable_cores
from polynas.data.audio import read_audio
from polynas.data.images import fit_array, read_image
from polynas.data.source import Indices, Pixels, Samples, Source
from polynas.errors import InputError
from polynas.files import atomically, cache_root, make_folder, remove

Progress = Callable[[int, int], None]  # samples decoded, and their total

_FORMAT_VERSION = 1
_CHUNK_BYTES = 4 * 2**20  # decoded at a time, so memory does not grow with the data


class Decoded:
    """A cache entry. Rows are read on demand, and the page cache keeps the busy ones."""

    def __init__(self, folder: Path) -> None:
        index = json.loads((folder / "index.json").read_text())
        self.shape: tuple[int, int, int] = tuple(index["shape"])
        self.splits: dict[str, Indices] = {k: np.arange(*v) for k, v in index["splits"].items()}
        self.mean: tuple[float, ...] = tuple(index["mean"])
        self.std: tuple[float, ...] = tuple(index["std"])
        self.digest: str = index["digest"]
        self.labels: Indices = np.load(folder / "labels.npy")
        # Held open, so that a refresh by another search cannot take the rows away.
        self._file = (folder / "pixels.bin").open("rb", buffering=0)

    def read(self, rows: Indices) -> Pixels:
        # Unlike a memory map, reading leaves the process no larger as it walks the file.
        pixels = np.empty((len(rows), *self.shape), np.uint8)
        row_bytes = math.prod(self.shape)
        for row, target in zip(rows.tolist(), pixels, strict=True):
            self._file.seek(row * row_bytes)
            if self._file.readinto(target.data) != row_bytes:
                raise InputError(f"{self._file.name} is damaged. Delete its folder and try again.")
        return pixels

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


def decode_once(
    source: Source, origin: str, channels: int, size: int, progress: Progress | None
) -> Decoded:
    """`origin` names the source, so that a new state of it replaces the old."""
    home = cache_root() / "decoded" / _hash([_FORMAT_VERSION, origin, source.name, channels, size])
    entry = home / "entries" / _fingerprint(source)
    make_folder(home)
    with FileLock(home / "lock"):
        if not entry.exists():
            remove(entry.parent)
            with atomically(entry) as scratch:
                _write_entry(scratch, source, (size, size, channels), progress)
        return Decoded(entry)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _fingerprint(source: Source) -> str:
    digest = hashlib.sha256(json.dumps([list(source.classes), source.listing]).encode())
    for file in source.files:
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each file would triple the time)
        except OSError as error:
            raise InputError(f"{file} cannot be read: {error.strerror}.") from None
        digest.update(f"{file!a} {status.st_size} {status.st_mtime_ns}\n".encode())
    return digest.hexdigest()[:16]


def _write_entry(
    folder: Path, source: Source, shape: tuple[int, int, int], progress: Progress | None
) -> None:
    splits = _read_checked(source)
    labels = np.concatenate([np.asarray(each.labels, np.int64) for each in splits.values()])
    folder.mkdir()
    if (needed := len(labels) * math.prod(shape)) > shutil.disk_usage(folder).free:
        raise InputError(
            f"the decoded data needs {needed / 1e9:.1f} GB, more than is free in {cache_root()}. "
            "Set POLYNAS_CACHE to a larger disk, or lower data.image_size."
        )
    digest = hashlib.sha256(labels.tobytes())
    histograms = np.zeros((shape[2], 256))
    bounds, done = {}, 0
    with (folder / "pixels.bin").open("wb") as file:
        for split, samples in splits.items():
            bounds[split] = (done, done + len(samples.items))
            for chunk in _decode(samples, source, shape):
                file.write(chunk.data)
                digest.update(chunk.data)
                if split == "train":
                    planes = chunk.reshape(-1, shape[2]).T
                    histograms += [np.bincount(plane, minlength=256) for plane in planes]
                done += len(chunk)
                if progress is not None:
                    progress(done, len(labels))
    shares, levels = histograms / histograms.sum(axis=1, keepdims=True), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt(np.maximum(shares @ levels**2 - mean**2, levels[1] ** 2))
    index = {
        "shape": shape,
        "splits": bounds,
        "mean": mean.round(6).tolist(),
        "std": std.round(6).tolist(),
        "digest": digest.hexdigest()[:16],
    }
    np.save(folder / "labels.npy", labels)
    (folder / "index.json").write_text(json.dumps(index))


def _read_checked(source: Source) -> dict[str, Samples]:
    try:
        splits = source.read()
        if "train" not in splits:
            raise ValueError("it has no training samples")
        for split, (items, labels) in splits.items():
            are_known = 0 <= min(labels) <= max(labels) < len(source.classes)
            if len(items) != len(labels) or not are_known:
                raise ValueError(f"the labels of its {split} split do not fit its samples")
    except InputError:
        raise
    except (OSError, ValueError, LookupError) as error:
        folder = os.path.commonpath(source.files)
        raise InputError(f"the data in {folder} is damaged: {error}.") from None
    return splits


def _decode(samples: Samples, source: Source, shape: tuple[int, int, int]) -> Iterator[Pixels]:
    size, _, channels = shape

    def decode_one(item: str | Pixels) -> Pixels:
        if not isinstance(item, str):
            return fit_array(item, channels, size)
        return (
            read_audio(item, size) if source.medium == "audio" else read_image(item, channels, size)
        )

    def decode_chunk(start: int) -> Pixels:
        items = samples.items[start : start + per_chunk]
        return np.ascontiguousarray(np.stack([decode_one(item) for item in items]))

    threads = min(usable_cores(), 16)
    per_chunk = max(1, min(256, _CHUNK_BYTES // math.prod(shape)))
    starts = range(0, len(samples.items), per_chunk)
    # Pillow warns of odd metadata and of large images, for which we have our own limit.
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
        for first in range(0, len(starts), threads):
            yield from pool.map(decode_chunk, starts[first : first + threads])
