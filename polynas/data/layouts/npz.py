"""Images or vectors with labels in an `.npz` file, under the names that people usually give."""

import functools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from polynas.config.datasets import Medium
from polynas.data.depth import array_range
from polynas.data.manifest import Manifest, Sample, samples_in
from polynas.errors import InputError

Array = NDArray[Any]

_IMAGE_NAMES = ("x", "images", "data", "features")
_LABEL_NAMES = ("y", "labels", "target", "targets")
_SPLIT_NAMES = {"train": ("train", ""), "val": ("val", "valid", "validation"), "test": ("test",)}
_KNOWN_WORDS = {*_IMAGE_NAMES, *_LABEL_NAMES, "classes", "class"}
_CHANNEL_COUNTS = (1, 3, 4)


def open_npz(file: Path) -> Manifest:
    arrays = _load(file)
    try:
        pairs = {split: pair for split in _SPLIT_NAMES if (pair := _find_pair(arrays, split))}
        if "train" not in pairs:
            raise ValueError(
                f"it needs the arrays x and y, or x_train and y_train, and has {', '.join(arrays)}"
            )
        values = np.unique(np.concatenate([labels for _, labels in pairs.values()]))
        classes = _class_names(values, arrays.get("classes", arrays.get("class_names")))
    except ValueError as error:
        raise InputError(f"{file}: {error}.") from None

    _, height, width, channels = pairs["train"][0].shape
    are_vectors = height == width == 1
    if are_vectors and len({images.shape[1:] for images, _ in pairs.values()}) > 1:
        raise InputError(f"{file}: its splits have vectors of different lengths.")

    is_deep = not are_vectors and any(images.dtype != np.uint8 for images, _ in pairs.values())
    own_range = functools.cache(lambda: array_range(pairs["train"][0])) if is_deep else None

    def unpack() -> Iterator[Sample]:
        for split, (images, labels) in pairs.items():
            items = images.astype(np.float32) if are_vectors else images
            yield from samples_in(split, items, np.searchsorted(values, labels), classes)

    medium: Medium = "vector" if are_vectors else "image"
    shape, layout = (
        (channels if are_vectors else min(channels, 3), height, width),
        "arrays in an .npz file",
    )
    return Manifest(
        classes, (), unpack, [str(file)], None, medium, shape, layout, own_range=own_range
    )


def _load(file: Path) -> dict[str, Array]:
    if file.suffix.lower() != ".npz":
        raise InputError(
            f"{file} is not a folder, a table or an .npz file. Unpack an archive first."
        )
    try:
        with file.open("rb") as stream, NpzFile(stream, allow_pickle=False) as archive:
            # Any other array may be one that needs unpickling, so it is left unread.
            used = [name for name in archive.files if _KNOWN_WORDS & set(name.lower().split("_"))]
            unread = dict.fromkeys(archive.files, np.empty(0))
            return unread | {name.lower(): archive[name] for name in used}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} cannot be read as arrays of numbers or text: {error}.") from None


def _find_pair(arrays: dict[str, Array], split: str) -> tuple[Array, Array] | None:
    def find(names: tuple[str, ...]) -> Array | None:
        words = ((name, part) for part in _SPLIT_NAMES[split] for name in names)
        keys = (key.strip("_") for a, b in words for key in (f"{a}_{b}", f"{b}_{a}"))
        return next((arrays[key] for key in keys if key in arrays), None)

    images, labels = find(_IMAGE_NAMES), find(_LABEL_NAMES)
    if images is None or labels is None or images.size == 0:
        return None
    images, labels = _channels_last(images), _one_per_image(labels)
    if len(images) != len(labels):
        raise ValueError(f"{split} has {len(images)} images but {len(labels)} labels")
    return images, labels


def _channels_last(images: Array) -> Array:
    if images.dtype.kind not in "buif" or not np.isfinite([images.min(), images.max()]).all():
        raise ValueError("the images hold values that are not finite numbers")
    if images.ndim == 2:
        return images[:, None, None]
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] in _CHANNEL_COUNTS:
        return images
    if images.ndim == 4 and images.shape[1] in _CHANNEL_COUNTS:
        return images.transpose(0, 2, 3, 1)
    raise ValueError(f"x must be N×D, N×H×W, N×H×W×C or N×C×H×W, and it is {images.shape}")


def _one_per_image(labels: Array) -> Array:
    if labels.ndim == 2 and labels.shape[1] > 1:
        if labels.dtype.kind not in "buif" or not np.allclose(labels.sum(axis=1), 1):
            raise ValueError("each image needs exactly one label")
        return np.asarray(labels.argmax(axis=1))
    if labels.dtype.kind == "f" and (labels != np.rint(labels)).any():
        raise ValueError("labels must be whole numbers or text")
    if labels.dtype.kind == "S":
        return np.char.decode(labels, "utf-8").ravel()
    return labels.ravel().astype(np.int64 if labels.dtype.kind == "f" else labels.dtype)


def _class_names(values: Array, names: Array | None) -> list[str]:
    if len(values) < 2:
        raise ValueError("it needs at least two classes")
    if names is None or names.ndim != 1 or values.dtype.kind not in "ui":
        return [str(value) for value in values]
    if values.min() >= 0 and values.max() < len(names):
        return [str(name) for name in names.astype(str)[values]]
    if len(names) == len(values):
        return [str(name) for name in names.astype(str)]
    raise ValueError(f"it names {len(names)} classes, but its labels go up to {values.max()}")
