"""`client.json`: what a client must know of a compiled model. It holds no weights."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polynas.checksums import sha256_of
from polynas.container import Container, read_bytes
from polynas.errors import InputError, require_known_version
from polynas.files import write_text
from polynas.he.compiler.maps import Floats
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.parameters import Parameters
from polynas.he.upgrades import upgraded_client_file

CLIENT_FILE = "client.json"

_FORMAT_VERSION = 3


@dataclass(frozen=True)
class Port:
    """The input or the output."""

    shape: tuple[int, ...]  # as the network has it, without the batch
    layout: Layout
    unit: float  # what a 1 in a slot stands for
    feature_units: tuple[float, ...] = ()  # in its place, for features of unlike sizes

    @property
    def units(self) -> Floats:
        """They broadcast to the shape."""
        return np.reshape(self.feature_units or self.unit, self.shape if self.feature_units else ())

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Port":
        own = tuple(map(float, tree.get("feature_units", ())))
        return cls(tuple(tree["shape"]), layout_from(tree["layout"]), float(tree["unit"]), own)


@dataclass(frozen=True)
class Batching:
    """The second program, for several inputs in the same ciphertexts."""

    program_sha256: str
    lanes: int  # inputs
    fewest: int  # with which it is quicker than one at a time
    rotations: tuple[int, ...]  # of one input's slots
    input: Layout
    output: Layout

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Batching":
        parsed: dict[str, Any] = {key: layout_from(tree[key]) for key in ("input", "output")}
        parsed["rotations"] = tuple(tree["rotations"])
        return cls(**tree | parsed)


@dataclass(frozen=True)
class Interface:
    text: str  # as it is stored and served, so that it keeps its fingerprint
    fingerprint: str  # of all else here. Keys and ciphertexts carry it.
    program_sha256: str
    parameters: Parameters
    rotations: tuple[int, ...]
    input: Port
    output: Port
    preprocessing: dict[str, Any] | None  # only a bundle has these three
    class_names: tuple[str, ...] | None
    logit_limit: float | None
    backbone_sha256: str | None  # of the file that turns a picture into the input
    batching: Batching | None

    @property
    def key_steps(self) -> list[int]:
        """The rotations that need a key."""
        more = [x * self.batching.lanes for x in self.batching.rotations] if self.batching else []
        return sorted({*self.rotations, *more})

    @classmethod
    def of(cls, **fields: Any) -> "Interface":
        """From all but the first two."""
        tree = json.loads(json.dumps(fields, default=dataclasses.asdict))
        label = {"format_version": _FORMAT_VERSION, "fingerprint": sha256_of(tree)}
        return cls.from_json(f"{json.dumps(label | tree, indent=2)}\n".encode(), CLIENT_FILE)

    def save(self, folder: Path) -> None:
        write_text(folder / CLIENT_FILE, self.text)

    def require_own(self, container: Container, key_id: str | None, name: str) -> None:
        if container.header.get("fingerprint") != self.fingerprint:
            raise InputError(f"{name} belongs to another compiled model.")
        if key_id is not None and container.header.get("key_id") != key_id:
            raise InputError(f"{name} belongs to another secret key.")

    @classmethod
    def read(cls, path: Path) -> "Interface":
        """From the file, or the folder that it is in."""
        file = path / CLIENT_FILE if path.is_dir() else path
        return cls.from_json(read_bytes(file), str(file))

    @classmethod
    def from_json(cls, data: bytes, name: str) -> "Interface":
        try:
            stored = json.loads(data)
            require_known_version(stored["format_version"], _FORMAT_VERSION, name)
            content = {k: stored[k] for k in stored.keys() - {"format_version", "fingerprint"}}
            if sha256_of(content) == (tree := upgraded_client_file(stored))["fingerprint"]:
                return cls(
                    json.dumps(stored, indent=2) + "\n",
                    tree["fingerprint"],
                    tree["program_sha256"],
                    Parameters.from_tree(tree["parameters"]),
                    tuple(tree["rotations"]),
                    Port.from_tree(tree["input"]),
                    Port.from_tree(tree["output"]),
                    tree["preprocessing"],
                    None if tree["class_names"] is None else tuple(tree["class_names"]),
                    tree["logit_limit"],
                    tree["backbone_sha256"],
                    tree["batching"] and Batching.from_tree(tree["batching"]),
                )
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            pass
        raise InputError(f"{name} is damaged, was edited, or is not a {CLIENT_FILE}.")


def layout_from(tree: dict[str, Any]) -> Layout:
    return Layout(tuple(tree["shape"]), tuple(tree["plane"]), tuple(tree["gaps"]), tree["slots"])
