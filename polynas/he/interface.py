"""`client.json`: what a client must know of a compiled model. It holds no weights."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polynas.errors import InputError, require_known_version
from polynas.files import write_text
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.parameters import Parameters
from polynas.he.envelope import read_bytes

CLIENT_FILE = "client.json"

_FORMAT_VERSION = 3  # an earlier release would leave out its guard, and crop
_NEW_STEPS = {"fit", "standardize", "usual"}


@dataclass(frozen=True)
class Port:
    """The input or the output."""

    shape: tuple[int, ...]  # as the network has it, without the batch
    layout: Layout
    unit: float  # what a 1 in a slot stands for

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Port":
        return cls(tuple(tree["shape"]), layout_from(tree["layout"]), float(tree["unit"]))


@dataclass(frozen=True)
class Interface:
    program_sha256: str
    parameters: Parameters
    rotations: tuple[int, ...]
    input: Port
    output: Port
    preprocessing: dict[str, Any] | None = None  # only a bundle has these three
    class_names: tuple[str, ...] | None = None
    logit_limit: float | None = None

    @property
    def fingerprint(self) -> str:
        """Of the model, the parameters and all else here. Keys and ciphertexts carry it."""
        text = json.dumps(self._to_tree(), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def to_json(self) -> str:
        # The lowest that says it all, so that a stored server keeps its clients.
        is_new = self.logit_limit is not None or _NEW_STEPS & (self.preprocessing or {}).keys()
        version = _FORMAT_VERSION if is_new else {"seal": 1, "fast": 2}[self.parameters.backend]
        label = {"format_version": version, "fingerprint": self.fingerprint}
        return json.dumps(label | self._to_tree(), indent=2) + "\n"

    def save(self, folder: Path) -> None:
        write_text(folder / CLIENT_FILE, self.to_json())

    def _to_tree(self) -> dict[str, Any]:
        tree = dataclasses.asdict(self) | {"parameters": self.parameters.to_tree()}
        if self.logit_limit is None:
            del tree["logit_limit"]  # so that the keys for formats 1 and 2 keep their fingerprint
        return tree

    @classmethod
    def read(cls, path: Path) -> "Interface":
        """From the file, or the folder that it is in."""
        file = path / CLIENT_FILE if path.is_dir() else path
        return cls.from_json(read_bytes(file), str(file))

    @classmethod
    def from_json(cls, data: bytes, name: str) -> "Interface":
        try:
            tree = json.loads(data)
            require_known_version(tree["format_version"], _FORMAT_VERSION, name)
            names = tree["class_names"]
            interface = cls(
                tree["program_sha256"],
                Parameters.from_tree(tree["parameters"]),
                tuple(tree["rotations"]),
                Port.from_tree(tree["input"]),
                Port.from_tree(tree["output"]),
                tree["preprocessing"],
                None if names is None else tuple(names),
                tree.get("logit_limit"),
            )
            if interface.fingerprint == tree["fingerprint"]:
                return interface
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            pass
        raise InputError(f"{name} is damaged, was edited, or is not a {CLIENT_FILE}.")


def layout_from(tree: dict[str, Any]) -> Layout:
    return Layout(tuple(tree["shape"]), tuple(tree["plane"]), tuple(tree["gaps"]), tree["slots"])
