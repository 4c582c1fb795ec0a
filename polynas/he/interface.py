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
from polynas.he.envelope import FORMAT_VERSION, read_bytes

CLIENT_FILE = "client.json"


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
    preprocessing: dict[str, Any] | None = None  # only a bundle has these two
    class_names: tuple[str, ...] | None = None

    @property
    def fingerprint(self) -> str:
        """Of the model, the parameters and all else here. Keys and ciphertexts carry it."""
        text = json.dumps(dataclasses.asdict(self), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def save(self, folder: Path) -> None:
        label = {"format_version": FORMAT_VERSION, "fingerprint": self.fingerprint}
        text = json.dumps(label | dataclasses.asdict(self), indent=2)
        write_text(folder / CLIENT_FILE, text + "\n")

    @classmethod
    def read(cls, path: Path) -> "Interface":
        """From the file, or the folder that it is in."""
        file = path / CLIENT_FILE if path.is_dir() else path
        data = read_bytes(file)
        try:
            tree = json.loads(data)
            require_known_version(tree["format_version"], FORMAT_VERSION, file)
            parameters, names = tree["parameters"], tree["class_names"]
            interface = cls(
                tree["program_sha256"],
                Parameters(parameters["ring_degree"], tuple(parameters["prime_bits"])),
                tuple(tree["rotations"]),
                Port.from_tree(tree["input"]),
                Port.from_tree(tree["output"]),
                tree["preprocessing"],
                None if names is None else tuple(names),
            )
            if interface.fingerprint == tree["fingerprint"]:
                return interface
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            pass
        raise InputError(f"{file} is damaged, was edited, or is not a {CLIENT_FILE}.")


def layout_from(tree: dict[str, Any]) -> Layout:
    return Layout(tuple(tree["shape"]), tuple(tree["plane"]), tuple(tree["gaps"]), tree["slots"])
