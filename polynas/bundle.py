"""A trained model on disk: `config.json` and `model.safetensors`. Nothing is pickled."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from polynas.backbones import Backboned, copy_backbone, head_of
from polynas.behaviour import Behaviour, behaviour_of_trained, require_alike
from polynas.checksums import CHECKSUM, is_intact, with_checksum
from polynas.config.baselines import baseline_names
from polynas.config.datasets import Backbone
from polynas.config.families import InputShape
from polynas.config.resolve import Config
from polynas.costing import costs_of
from polynas.data.preprocessing import Preprocessing
from polynas.errors import InputError, NewerFormatError, RunError, cause_of, require_known_version
from polynas.files import write_bytes, write_text
from polynas.shipped import find_weights
from polynas.upgrades import upgraded_bundle

FORMAT_VERSION = 3
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
BACKBONE_FOLDER = "backbone"

Metrics = dict[str, float | int | None]


@dataclass(frozen=True)
class Bundle:
    config: Config
    input_shape: InputShape
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    metrics: Metrics
    data_digest: str | None = None  # so that `evaluate` knows its training data anywhere
    logit_limit: float | None = None  # beyond it, an input gets no class
    backbone: Backbone | None = None  # then the config and the weights are those of its head
    started_from: str | None = None  # in words, unless that was random weights
    weights_sha256: str | None = None  # these two once it is saved
    behaviour: Behaviour = ()
    split_digests: dict[str, str] = field(default_factory=dict)  # of its data, as that came
    groups_digest: str | None = None

    @property
    def head_shape(self) -> InputShape:
        """Of the input to what was trained here."""
        return self.backbone.output_shape if self.backbone else self.input_shape

    def save(self, folder: Path, network: nn.Module) -> None:
        """A whole model takes a copy of its backbone. A bare head pins it, or passes a copy on."""
        if isinstance(network, Backboned):
            copy_backbone(network.about, folder / BACKBONE_FOLDER)
        elif self.backbone is not None and self.backbone.copy_in is not None:
            copy_backbone(self.backbone, folder / BACKBONE_FOLDER)
        tensors = portable(head_of(network).state_dict())
        write_bytes(folder / WEIGHTS_FILE, weights := save(tensors))
        saved = replace(self, weights_sha256=hashlib.sha256(weights).hexdigest())
        if self.config.model.users_code:
            (plain := self._untrained()).load_state_dict(tensors)  # on the CPU, as it will load
            saved = replace(saved, behaviour=behaviour_of_trained(plain, self.head_shape))
        write_text(folder / CONFIG_FILE, saved.to_json())  # last, since it marks a bundle

    def to_tree(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "config": self.config.to_tree(),
            "input_shape": list(self.input_shape),
            "preprocessing": self.preprocessing.to_tree(),
            "class_names": list(self.classes),
            "metrics": self.metrics,
            "data_digest": self.data_digest,
            "logit_limit": self.logit_limit,
            "backbone": self.backbone and self.backbone.model_dump(mode="json"),
            "started_from": self.started_from,
            "weights_sha256": self.weights_sha256,
            "behaviour": list(self.behaviour),
            "split_digests": self.split_digests,
            "groups_digest": self.groups_digest,
        }

    def to_json(self) -> str:
        return json.dumps(with_checksum(self.to_tree()), indent=2) + "\n"

    @classmethod
    def read(cls, folder: Path, *, trust_builder: bool = False) -> "Bundle":
        if not is_bundle(folder := find_weights(folder)):
            cause = f"it has no {CONFIG_FILE}" if folder.exists() else "it does not exist"
            if folder.is_file():
                cause = "a bundle is a folder"
            elif str(folder) in baseline_names():
                cause = "it has no weights until you train it"
            elif (folder / "trials.csv").exists():
                cause = "it is a run folder. Take one from it with `polynas export`"
            raise InputError(f"{folder} is not a bundle: {cause}.")
        bundle = cls.read_description(folder / CONFIG_FILE, trust_builder=trust_builder)
        if bundle.backbone is not None and (copy := folder / BACKBONE_FOLDER).is_dir():
            return replace(bundle, backbone=bundle.backbone.changed(copy_in=copy))
        return bundle

    @classmethod
    def read_description(cls, file: Path, *, trust_builder: bool = False) -> "Bundle":
        """From a bundle's config.json, or the copy of it beside an export."""
        try:
            description = json.loads(file.read_bytes())
            require_known_version(description["format_version"], FORMAT_VERSION, file)
            bundle = cls._from_tree(upgraded_bundle(description))
            if not is_intact(description):
                raise ValueError(
                    f"it does not match its checksum. If you edited it, remove its key {CHECKSUM}"
                )
        except NewerFormatError:
            raise
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"{file} is damaged: {cause}.") from None
        if (named := bundle.config.model.users_code) and not trust_builder:
            raise InputError(
                f"opening {file} would import and run {' and '.join(named)}. If you "
                "trust that code, pass --trust-builder, or trust_builder=True in Python."
            )
        return bundle

    @classmethod
    def _from_tree(cls, tree: dict[str, Any]) -> "Bundle":
        shape = InputShape(*map(int, tree["input_shape"]))
        preprocessing = Preprocessing.parse(tree["preprocessing"], ("preprocessing",))
        if not preprocessing.gives(shape):
            raise ValueError("its preprocessing does not fit its input_shape")
        return cls(
            Config.from_tree(tree["config"]),
            shape,
            preprocessing,
            tuple(map(str, tree["class_names"])),
            dict(tree["metrics"]),
            tree["data_digest"],
            None if tree["logit_limit"] is None else float(tree["logit_limit"]),
            tree["backbone"] and Backbone.parse(tree["backbone"], ("backbone",)),
            tree["started_from"],
            tree["weights_sha256"],
            tuple(map(float, tree["behaviour"])),
            dict(tree.get("split_digests", {})),
            tree.get("groups_digest"),
        )

    def load_network(self, folder: Path) -> nn.Module:
        head = self.load_head(folder)
        return head if self.backbone is None else Backboned(self.backbone, head).eval()

    def load_head(self, folder: Path) -> nn.Module:
        """All of the network, but for a backbone."""
        file = find_weights(folder) / WEIGHTS_FILE
        with ThreadPoolExecutor(1) as beside:
            is_its_own = beside.submit(self._has_weights, file)
            network = self._untrained()
        try:
            tensors, is_whole = load_file(file), is_its_own.result()
        except (OSError, SafetensorError) as error:
            raise InputError(f"{file} is missing or damaged: {error}.") from None
        except (MemoryError, RuntimeError) as error:
            raise RunError(f"{file} cannot be loaded now: {cause_of(error)}.") from None
        try:
            network.load_state_dict(tensors)
        except RuntimeError:
            raise InputError(f"{file} does not fit the network in {CONFIG_FILE}.") from None
        if not is_whole:
            raise InputError(
                f"{file} is damaged, or another model's: it does not match its checksum."
            )
        if self.behaviour:
            now, since = (
                behaviour_of_trained(network, self.head_shape),
                f"when {folder} was trained",
            )
            require_alike(self.behaviour, now, self.config.model, since, "train again")
        return network.eval()

    def _untrained(self) -> nn.Module:
        model, classes = self.config.model.canonical(self.head_shape), len(self.classes)
        # It refuses an absurd size before that takes the memory.
        costs_of(model, self.head_shape, classes, encrypted=False)
        return model.build(self.head_shape, classes)

    def _has_weights(self, file: Path) -> bool:
        if self.weights_sha256 is None:
            return True
        with file.open("rb") as stream:
            # In large blocks, since each one waits for its turn at the interpreter.
            digest = hashlib.sha256()
            while block := stream.read(2**26):
                digest.update(block)
        return digest.hexdigest() == self.weights_sha256


def is_bundle(folder: Path) -> bool:
    return (find_weights(folder) / CONFIG_FILE).is_file()


def is_description(file: Path) -> bool:
    """Whether this is a file that `Bundle.to_json` wrote, and not a config of the user's."""
    try:
        return file.suffix == ".json" and "format_version" in json.loads(file.read_bytes())
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def portable(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Plain copies, since safetensors takes neither channels_last nor shared memory."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
