"""Official layouts that pack their images into a few files, and scikit-learn's digits."""

import gzip
import pickle
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polynas.data.source import Pixels, Samples, Source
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


def open_digits() -> Source:
    def read() -> dict[str, Samples]:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)
        return {"train": Samples(pixels[..., None], digits.target)}

    return Source(_DIGITS, [], read, "digits")


def open_cifar10(root: Path) -> Source:
    batches = {
        "train": [root / f"data_batch_{number}" for number in range(1, 6)],
        "test": [root / "test_batch"],
    }
    return _cifar("cifar10", root / "batches.meta", batches, "label")


def open_cifar100(root: Path) -> Source:
    batches = {"train": [root / "train"], "test": [root / "test"]}
    return _cifar("cifar100", root / "meta", batches, "fine_label")


def open_stl10(root: Path) -> Source:
    files = {split: (root / f"{split}_X.bin", root / f"{split}_y.bin") for split in _BOTH}

    def read_split(images: Path, labels: Path) -> Samples:
        columns_first = np.memmap(images, np.uint8, "r").reshape(-1, 3, 96, 96)
        return Samples(
            columns_first.transpose(0, 3, 2, 1), [label - 1 for label in labels.read_bytes()]
        )

    return Source(
        classes=(root / "class_names.txt").read_text().split(),
        files=[str(file) for pair in files.values() for file in pair],
        read=lambda: {split: read_split(*pair) for split, pair in files.items()},
        name="stl10",
    )


def open_mnist(root: Path) -> Source:
    def find(pattern: str) -> Path:
        if matches := sorted(file for file in root.glob(pattern) if file.is_file()):
            return matches[0]
        raise InputError(f"{root} looks like mnist, but has no file {pattern}.")

    files = {
        split: (find(f"{prefix}-images?idx3-ubyte*"), find(f"{prefix}-labels?idx1-ubyte*"))
        for split, prefix in zip(_BOTH, ("train", "t10k"), strict=True)
    }

    def read() -> dict[str, Samples]:
        return {
            split: Samples(_read_idx(images)[..., None], _read_idx(labels).tolist())
            for split, (images, labels) in files.items()
        }

    all_files, labels = (
        [str(x) for pair in files.values() for x in pair],
        _read_idx(files["train"][1]),
    )
    place, start = "/".join(root.resolve().parts[-2:]).lower(), tuple(labels[:10].tolist())
    if start == _FASHION_START or "fashion" in place:
        classes: Sequence[str] = _FASHION
    elif _MNIST_LOOKALIKE.search(place) or (len(labels) == 60_000 and start != _MNIST_START):
        classes = [str(label) for label in range(int(labels.max(initial=1)) + 1)]
    else:
        return Source(_DIGITS, all_files, read, "mnist")
    return Source(classes, all_files, read, shape=(1, 28, 28), layout="files in MNIST's format")


def _cifar(name: str, meta: Path, batches: dict[str, list[Path]], label_key: str) -> Source:
    def read_split(files: list[Path]) -> Samples:
        parts = [_read_batch(file) for file in files]
        planes = np.concatenate([part["data"] for part in parts]).reshape(-1, 3, 32, 32)
        labels = [label for part in parts for label in part[f"{label_key}s"]]
        return Samples(planes.transpose(0, 2, 3, 1), labels)

    return Source(
        classes=[_text(each) for each in _read_batch(meta)[f"{label_key}_names"]],
        files=[str(file) for files in ([meta], *batches.values()) for file in files],
        read=lambda: {split: read_split(files) for split, files in batches.items()},
        name=name,
    )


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
