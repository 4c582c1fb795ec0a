"""Official layouts that pack their images into a few files, and scikit-learn's digits."""

import gzip
import pickle
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polynas.data.manifest import Manifest, Sample, samples_in
from polynas.data.source import Pixels
from polynas.errors import InputError

_DIGITS = tuple("0123456789")
# Other data sets use MNIST's file names. Their folders or their first labels give them away.
_MNIST_LOOKALIKE = re.compile(r"kuzushiji|(\b[a-z]|not)[-_]?mnist")
_MNIST_START, _FASHION_START = (5, 0, 4, 1, 9, 2, 1, 3, 1, 4), (9, 0, 0, 3, 0, 2, 7, 2, 5, 5)
_FASHION = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_BOTH = ("train", "test")
_ARRAY_BUILDERS = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
)


def open_digits() -> Manifest:
    def unpack() -> list[Sample]:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)
        return samples_in("train", pixels[..., None], digits.target, _DIGITS)

    return Manifest(_DIGITS, unpack=unpack, name="digits")


def open_cifar10(root: Path) -> Manifest:
    batches = {root / f"data_batch_{number}": "train" for number in range(1, 6)}
    return _cifar(
        "cifar10", root / "batches.meta", batches | {root / "test_batch": "test"}, "label"
    )


def open_cifar100(root: Path) -> Manifest:
    return _cifar("cifar100", root / "meta", {root / x: x for x in _BOTH}, "fine_label")


def open_stl10(root: Path) -> Manifest:
    classes = (root / "class_names.txt").read_text().split()

    def unpack() -> Iterator[Sample]:
        for split in _BOTH:
            by_columns = np.memmap(root / f"{split}_X.bin", np.uint8, "r").reshape(-1, 3, 96, 96)
            labels = [label - 1 for label in (root / f"{split}_y.bin").read_bytes()]
            yield from samples_in(split, by_columns.transpose(0, 3, 2, 1), labels, classes)

    files = [str(root / f"{split}_{part}.bin") for split in _BOTH for part in "Xy"]
    return Manifest(classes, unpack=unpack, containers=files, name="stl10")


def open_mnist(root: Path) -> Manifest:
    def find(pattern: str) -> Path:
        if matches := sorted(file for file in root.glob(pattern) if file.is_file()):
            return matches[0]
        raise InputError(f"{root} looks like mnist, but has no file {pattern}.")

    def unpack() -> Iterator[Sample]:
        for split, images, labels in zip(_BOTH, files[::2], files[1::2], strict=True):
            yield from samples_in(split, _read_idx(images)[..., None], _read_idx(labels), classes)

    kinds = ("images?idx3", "labels?idx1")
    files = [find(f"{split}-{kind}-ubyte*") for split in ("train", "t10k") for kind in kinds]
    labels, place = _read_idx(files[1]), "/".join(root.resolve().parts[-2:]).lower()
    classes: Sequence[str] = _DIGITS
    if (start := tuple(labels[:10].tolist())) == _FASHION_START or "fashion" in place:
        classes = _FASHION
    elif _MNIST_LOOKALIKE.search(place) or (len(labels) == 60_000 and start != _MNIST_START):
        classes = [str(label) for label in range(int(labels.max(initial=1)) + 1)]
    name, layout = "mnist" if classes is _DIGITS else None, "files in MNIST's format"
    return Manifest(classes, (), unpack, list(map(str, files)), name, "image", (1, 28, 28), layout)


def _cifar(name: str, meta: Path, batches: dict[Path, str], label_key: str) -> Manifest:
    def unpack() -> Iterator[Sample]:
        for file, split in batches.items():
            batch = _read_batch(file)
            images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            yield from samples_in(split, images, batch[f"{label_key}s"], classes)

    classes = [_text(each) for each in _read_batch(meta)[f"{label_key}_names"]]
    return Manifest(classes, unpack=unpack, containers=list(map(str, [meta, *batches])), name=name)


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR comes pickled. This builds NumPy arrays and refuses to run anything else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in _ARRAY_BUILDERS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return super().find_class(module, name)


def _read_batch(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        try:
            batch = _ArrayUnpickler(stream, encoding="latin1").load()
            return {_text(key): value for key, value in batch.items()}
        except (pickle.UnpicklingError, EOFError, AttributeError) as error:
            raise InputError(f"{file} is not a CIFAR file: {error}.") from None


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _read_idx(file: Path) -> Pixels:
    try:
        raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        shape = struct.unpack_from(f">{raw[3]}I", raw, offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (EOFError, IndexError, ValueError, struct.error) as error:
        raise InputError(f"{file} is damaged: {error}.") from None
