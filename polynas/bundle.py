"""A trained model on disk: `config.json` and `model.safetensors`. Nothing is pickled."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from polynas.config.families.base import InputShape
from polynas.config.families.custom import CustomConfig
from polynas.config.resolve import Config
from polynas.data.preprocessing import Preprocessing
from polynas.errors import InputError
from polynas.files import write_bytes, write_text
from polynas.metrics import costs_of
from polynas.models import build_network

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"

Metrics = dict[str, float | int | None]


@dataclass(frozen=True)
class Bundle:
    config: Config
    input_shape: InputShape
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    metrics: Metrics

    def save(self, folder: Path, network: nn.Module) -> None:
        save_tensors(folder / WEIGHTS_FILE, portable(network.state_dict()))
        # Last, since it is what marks the folder as a bundle.
        description = {
            "format_version": FORMAT_VERSION,
            "config": self.config.to_tree(),
            "input_shape": self.input_shape,
            "preprocessing": self.preprocessing.model_dump(),
            "class_names": self.classes,
            "metrics": self.metrics,
        }
        write_text(folder / CONFIG_FILE, json.dumps(description, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path, *, trust_builder: bool = False) -> "Bundle":
        if not is_bundle(folder):
            raise InputError(f"{folder} is not a bundle: it has no {CONFIG_FILE}.")
        file = folder / CONFIG_FILE
        try:
            description = json.loads(file.read_bytes())
            is_newer = description["format_version"] > FORMAT_VERSION
            bundle = (
                None
                if is_newer
                else cls(
                    Config.from_tree(description["config"]),
                    InputShape(*map(int, description["input_shape"])),
                    Preprocessing.parse(description["preprocessing"], ("preprocessing",)),
                    tuple(description["class_names"]),
                    dict(description["metrics"]),
                )
            )
        except (OSError, ValueError, LookupError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"{file} is damaged: {cause}.") from None
        if bundle is None:
            raise InputError(f"{folder} was written by a newer polynas. Upgrade to open it.")
        if isinstance(bundle.config.model, CustomConfig) and not trust_builder:
            raise InputError(
                f"opening {folder} would import and run {bundle.config.model.family}. If you "
                "trust that code, pass --trust-builder, or trust_builder=True in Python."
            )
        return bundle

    def load_network(self, folder: Path) -> nn.Module:
        layout = (
            self.config.model.canonical(self.input_shape),
            self.input_shape,
            len(self.classes),
        )
        costs_of(*layout, encrypted=False)  # refuses an absurd size before it takes the memory
        network = build_network(*layout)
        file = folder / WEIGHTS_FILE
        try:
            network.load_state_dict(load_file(file))
        except (OSError, SafetensorError) as error:
            raise InputError(f"{file} is missing or damaged: {error}.") from None
        except RuntimeError:
            raise InputError(f"{file} does not fit the network in {CONFIG_FILE}.") from None
        return network.eval()


def is_bundle(folder: Path) -> bool:
    return (folder / CONFIG_FILE).is_file()


def save_tensors(
    file: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    # Written by Python, so that a full disk is an OSError like any other.
    write_bytes(file, save(tensors, metadata))


def portable(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Plain copies, since safetensors takes neither channels_last nor shared memory."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
