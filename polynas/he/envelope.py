"""The one file format of programs, keys and ciphertexts: safetensors, with a checked header."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from polynas.errors import InputError, require_known_version

FORMAT_VERSION = 1

Kind = Literal["program", "secret key", "public key", "encrypted input", "encrypted result"]


@dataclass(frozen=True)
class Envelope:
    kind: Kind
    header: dict[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def of_blobs(cls, kind: Kind, header: dict[str, Any], blobs: list[bytes]) -> "Envelope":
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
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "header": self.header,
            "sha256": self.digest(),
        }
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        return save({"label": np.frombuffer(json.dumps(label).encode(), np.uint8), **arrays})

    @classmethod
    def from_bytes(cls, data: bytes, kind: Kind, name: str) -> "Envelope":
        """`name` is what messages call the data."""
        try:
            arrays = load(data)
            label = json.loads(arrays.pop("label").tobytes())
            require_known_version(label["format_version"], FORMAT_VERSION, name)
            envelope = cls(label["kind"], dict(label["header"]), arrays)
            is_whole = envelope.kind in get_args(Kind) and envelope.digest() == label["sha256"]
        except InputError:
            raise
        except (SafetensorError, ValueError, LookupError, TypeError, RecursionError):
            is_whole = False
        if not is_whole:
            raise InputError(f"{name} is truncated, damaged or not {_a(kind)}.")
        if envelope.kind != kind:
            raise InputError(f"{name} is {_a(envelope.kind)}, not {_a(kind)}.")
        return envelope

    @classmethod
    def read(cls, file: Path, kind: Kind) -> "Envelope":
        return cls.from_bytes(read_bytes(file), kind, str(file))

    def require_from(self, fingerprint: str, key_id: str | None, name: str) -> None:
        if self.header.get("fingerprint") != fingerprint:
            raise InputError(f"{name} belongs to another compiled model.")
        if key_id is not None and self.header.get("key_id") != key_id:
            raise InputError(f"{name} belongs to another secret key.")


def read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.") from None


def _a(kind: str) -> str:
    return f"an {kind}" if kind.startswith("e") else f"a {kind}"
