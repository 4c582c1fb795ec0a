"""The backbone as a client runs it: in ONNX, with no torch."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polynas.container import Container
from polynas.errors import InputError
from polynas.files import write_bytes
from polynas.he.compiler.maps import Floats
from polynas.he.runtime.seal import required
from polynas.onnx_runtime import session_for

BACKBONE_FILE = "backbone.safetensors"


@dataclass(frozen=True)
class ClientBackbone:
    """It travels beside `client.json`, which has its `digest`."""

    container: Container

    @classmethod
    def of(cls, onnx: bytes) -> "ClientBackbone":
        return cls(Container.of_blobs("backbone", {}, [onnx]))

    @classmethod
    def from_bytes(cls, data: bytes, digest: str, name: str) -> "ClientBackbone":
        if (container := Container.from_bytes(data, "backbone", name)).digest() != digest:
            raise InputError(f"{name} belongs to another compiled model.")
        return cls(container)

    @classmethod
    def read(cls, folder: Path, digest: str | None) -> "ClientBackbone | None":
        if digest is None:
            return None
        if not (file := folder / BACKBONE_FILE).is_file():
            raise InputError(f"this model has a backbone, so {folder} needs its {BACKBONE_FILE}.")
        return cls.from_bytes(file.read_bytes(), digest, str(file))

    def save(self, folder: Path) -> None:
        write_bytes(folder / BACKBONE_FILE, self.container.to_bytes())

    def features(self, picture: Floats) -> Floats:
        [vectors] = self._session.run(None, {"images": picture[None].astype(np.float32)})
        return np.asarray(vectors[0], float)[:, None, None]

    @functools.cached_property
    def _session(self) -> Any:
        required("onnxruntime")
        return session_for(*self.container.blobs)
