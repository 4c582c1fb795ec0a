"""The one file format for stored arrays: safetensors, with a kind, a version and a checksum."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from polynas.errors import InputError, require_known_version

FORMAT_VERSIONS = {
    "checkpoint": 3,
    "data index": 1,
    "outputs": 1,
    "shared weights": 1,
    "backbone": 1,
    "program": 2,
    "secret key": 1,
    "public key": 1,
    "encrypted input": 1,
    "encrypted result": 1,
}


class DamagedError(InputError):
    """The bytes are not those that were written."""


@dataclass(frozen=True)
class Container:
    kind: str
    header: dict[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def of_blobs(cls, kind: str, header: dict[str, Any], blobs: list[bytes]) -> "Container":
        arrays = {str(number): np.frombuffer(blob, np.uint8) for number, blob in enumerate(blobs)}
        return cls(kind, header, arrays)

    @property
    def blobs(self) -> list[bytes]:
        """As far as the arrays are numbered from 0."""
        names = itertools.takewhile(self.arrays.__contains__, map(str, itertools.count()))
        return [self.arrays[name].tobytes() for name in names]

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.kind, self.header], sort_keys=True).encode())
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype} {list(array.shape)}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        label = {
            "format_version": FORMAT_VERSIONS[self.kind],
            "kind": self.kind,
            "header": self.header,
            "sha256": self.digest(),
        }
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return save({"label": np.frombuffer(json.dumps(label).encode(), np.uint8), **arrays})

    @classmethod
    def from_bytes(cls, data: bytes, kind: str, name: str) -> "Container":
        """`name` is what messages call the data."""
        try:
            arrays = load(data)
            label = json.loads(arrays.pop("label").tobytes())
            require_known_version(label["format_version"], FORMAT_VERSIONS[label["kind"]], name)
            container = cls(label["kind"], dict(label["header"]), arrays)
            is_whole = container.digest() == label["sha256"]
        except InputError:
            raise
        except (SafetensorError, ValueError, LookupError, TypeError, RecursionError):
            is_whole = False
        if not is_whole:
            raise DamagedError(f"{name} is truncated, damaged or not {_a(kind)}.")
        if container.kind != kind:
            raise InputError(f"{name} is {_a(container.kind)}, not {_a(kind)}.")
        return container

    @classmethod
    def read(cls, file: Path, kind: str) -> "Container":
        return cls.from_bytes(read_bytes(file), kind, str(file))


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.") from None


def _a(kind: str) -> str:
    return kind if kind.endswith("s") else f"an {kind}" if kind.startswith("e") else f"a {kind}"
