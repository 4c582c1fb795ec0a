"""A training's state after an epoch, in one safetensors file."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.optim import Optimizer

from polynas.behaviour import Behaviour
from polynas.bundle import portable
from polynas.errors import InputError, RunError, cause_of, require_known_version
from polynas.files import set_aside, write_bytes
from polynas.seals import SEAL
from workers.results import Epoch

_FORMAT_VERSION = 3  # 1 has no checksum, and 2 no behaviour

Tensors = dict[str, Tensor]

_log = logging.getLogger(__name__)


class ForeignCheckpointError(InputError):
    """It is whole, and of another training."""


class UnreadableCheckpointError(RunError):
    """The fault is the machine's, such as a lack of memory, so a later try may work."""


@dataclass(frozen=True)
class Checkpoint:
    identity: str  # of the config and the data
    history: list[Epoch]
    weights: Tensors
    optimizer: list[Tensors]  # one, or with ZeRO one for each rank
    average: Tensors = field(default_factory=dict)  # of the weights, with `train.ema`
    behaviour: Behaviour = ()
    began_earlier: bool = False  # before format 3, and so with other defaults

    @classmethod
    def of_folds(cls, folds: Sequence["Checkpoint"]) -> "Checkpoint":
        def joined(parts: Sequence[Tensors]) -> Tensors:
            return {f"{k}:{name}": x for k, part in enumerate(parts) for name, x in part.items()}

        return replace(
            folds[0],
            weights=joined([each.weights for each in folds]),
            optimizer=list(map(joined, zip(*(each.optimizer for each in folds), strict=True))),
            average=joined([each.average for each in folds]),
        )

    def fold(self, number: int) -> "Checkpoint":
        def own(tensors: Tensors) -> Tensors:
            mark = f"{number}:"
            return {
                name.removeprefix(mark): x for name, x in tensors.items() if name.startswith(mark)
            }

        shards = list(map(own, self.optimizer))
        return replace(self, weights=own(self.weights), optimizer=shards, average=own(self.average))

    def save(self, file: Path) -> None:
        # By Python, so that a full disk is an OSError like any other.
        write_bytes(file, self.to_bytes())

    def to_bytes(self) -> bytes:
        tensors = {f"network/{name}": value for name, value in self.weights.items()}
        tensors |= {f"average/{name}": value for name, value in self.average.items()}
        for rank, shard in enumerate(self.optimizer):
            tensors |= {f"optimizer{rank}/{name}": value for name, value in shard.items()}
        metadata = {
            "format_version": str(2 if self.began_earlier else _FORMAT_VERSION),
            "identity": self.identity,
            "history": json.dumps(self.history),
            "shards": str(len(self.optimizer)),
            "behaviour": json.dumps(self.behaviour),
        }
        return save(tensors, metadata | {SEAL: _checksum(tensors, metadata)})

    @classmethod
    def read(cls, file: Path, identity: str) -> "Checkpoint | None":
        """None if there is no whole one. A damaged one is set aside."""
        try:
            found = cls._read(file)
        except FileNotFoundError:
            return None
        except InputError:
            raise
        except (MemoryError, OSError, RuntimeError) as error:
            raise UnreadableCheckpointError(f"cannot load {file}: {cause_of(error)}") from None
        except (SafetensorError, ValueError, LookupError):
            kept = set_aside(file).name
            _log.warning("%s is damaged, so its training starts again. It is now %s.", file, kept)
            return None
        if found.identity != identity:
            raise ForeignCheckpointError(
                f"{file.parent} holds an unfinished training of another config or other data. "
                "Repeat its command to continue it, or choose another --out."
            )
        return found

    @classmethod
    def _read(cls, file: Path) -> "Checkpoint":
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        checksum, version = metadata.pop(SEAL, None), int(metadata["format_version"])
        if version != 1 and checksum != _checksum(tensors, metadata):
            raise ValueError
        require_known_version(version, _FORMAT_VERSION, file)
        owned: dict[str, Tensors] = defaultdict(dict)
        for name, tensor in tensors.items():
            owner, _, rest = name.partition("/")
            owned[owner][rest] = tensor
        shards = [owned[f"optimizer{rank}"] for rank in range(int(metadata["shards"]))]
        history = json.loads(metadata["history"])
        behaviour = tuple(json.loads(metadata.get("behaviour", "[]")))
        return cls(
            metadata["identity"],
            history,
            owned["network"],
            shards,
            owned["average"],
            behaviour,
            version < _FORMAT_VERSION,
        )


def began_earlier(file: Path) -> bool:
    """What is wrong with the file is left for `read` to say."""
    with suppress(Exception), safe_open(file, "np") as stored:
        return int(stored.metadata()["format_version"]) < _FORMAT_VERSION
    return False


def _checksum(tensors: Tensors, metadata: dict[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def optimizer_tensors(optimizer: Optimizer) -> Tensors:
    states = optimizer.state_dict()["state"].items()
    named = {f"{index}/{key}": value for index, state in states for key, value in state.items()}
    return portable({name: value for name, value in named.items() if value is not None})


def restore_optimizer(optimizer: Optimizer, tensors: Tensors) -> None:
    states: dict[int, Tensors] = defaultdict(dict)
    parameters = optimizer.param_groups[0]["params"]
    for name, tensor in tensors.items():
        index, key = name.split("/")
        parameter = parameters[int(index)]
        # In its parameter's memory layout, or the optimiser leaves its fast path.
        has_its_shape = tensor.shape == parameter.shape
        states[int(index)][key] = (
            parameter.detach().clone().copy_(tensor) if has_its_shape else tensor
        )
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(states)})
