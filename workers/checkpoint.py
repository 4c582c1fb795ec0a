"""A training's state after an epoch, in one safetensors file."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.optim import Optimizer

from polynas.behaviour import Behaviour
from polynas.bundle import portable
from polynas.container import Container, DamagedError
from polynas.errors import InputError, NewerFormatError, RunError, cause_of
from polynas.files import set_aside, write_bytes
from polynas.upgrades import EARLIER_CHOICES
from workers.results import Epoch

Tensors = dict[str, Tensor]

_log = logging.getLogger(__name__)


class ForeignCheckpointError(InputError):
    """It is whole, and of another training."""


class UnreadableCheckpointError(RunError):
    """The fault is the machine's, such as a lack of memory, so a later try may work."""


class Origin(NamedTuple):
    """What a training began with, and must still have when it continues."""

    identity: str = ""  # of the config, the data and the task
    behaviour: Behaviour = ()
    defaults: Mapping[str, Any] = {}  # by dotted key, where they were not today's


@dataclass(frozen=True)
class Checkpoint:
    """With no history, it stands for a training that has not begun."""

    origin: Origin = field(default_factory=Origin)
    history: Sequence[Epoch] = ()
    weights: Tensors = field(default_factory=dict)
    optimizer: Sequence[Tensors] = ()  # one, or with ZeRO one for each rank
    average: Tensors = field(default_factory=dict)  # of the weights, with `train.ema`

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
        header = self.origin._asdict() | {"history": self.history, "shards": len(self.optimizer)}
        return _container_of(header, tensors).to_bytes()

    @classmethod
    def read(cls, file: Path, identity: str) -> "Checkpoint | None":
        """None if there is no whole one. A damaged one is set aside."""
        try:
            found = cls._read(file)
        except FileNotFoundError:
            return None
        except NewerFormatError:
            raise
        except (MemoryError, OSError, RuntimeError) as error:
            raise UnreadableCheckpointError(f"cannot load {file}: {cause_of(error)}") from None
        except (SafetensorError, ValueError, LookupError):
            kept = set_aside(file).name
            _log.warning("%s is damaged, so its training starts again. It is now %s.", file, kept)
            return None
        if found.origin.identity != identity:
            raise ForeignCheckpointError(
                f"{file.parent} holds an unfinished training of another config or other data. "
                "Repeat its command to continue it, or choose another --out."
            )
        return found

    @classmethod
    def _read(cls, file: Path) -> "Checkpoint":
        stored = _upgraded(file)
        header, owned = stored.header, defaultdict[str, Tensors](dict)
        for name, (dtype, shape) in header["tensors"].items():
            owner, _, rest = name.partition("/")
            tensor = torch.empty(shape, dtype=getattr(torch, dtype))
            _bytes_of(tensor)[:] = stored.arrays[name]
            owned[owner][rest] = tensor
        shards = [owned[f"optimizer{rank}"] for rank in range(header["shards"])]
        origin = Origin(header["identity"], tuple(header["behaviour"]), header["defaults"])
        return cls(origin, header["history"], owned["network"], shards, owned["average"])


def defaults_in(file: Path) -> dict[str, Any]:
    """Those that its training began with. What is wrong with the file is left for `read` to say."""
    with suppress(Exception):
        return dict(_upgraded(file).header["defaults"])
    return {}


def _container_of(header: dict[str, Any], tensors: Tensors) -> Container:
    """As bytes, since NumPy has no bfloat16."""
    kinds = {k: (str(x.dtype).removeprefix("torch."), x.shape) for k, x in tensors.items()}
    arrays = {name: _bytes_of(tensor) for name, tensor in tensors.items()}
    return Container("checkpoint", header | {"tensors": kinds}, arrays)


def _bytes_of(tensor: Tensor) -> Any:
    return tensor.reshape(-1).view(torch.uint8).numpy()


def _upgraded(file: Path) -> Container:
    """Formats 1 and 2 were plain safetensors with metadata, and format 1 had no checksum."""
    with safe_open(file, "np") as stored:
        if not (metadata := stored.metadata()):
            return Container.from_bytes(file.read_bytes(), "checkpoint", str(file))
    tensors, checksum = load_file(file), metadata.pop("sha256", None)
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(_bytes_of(tensor).data)
    if (metadata["format_version"], checksum) not in (("1", None), ("2", digest.hexdigest())):
        raise DamagedError(f"{file} does not match its checksum.")
    header = {key: json.loads(metadata[key]) for key in ("history", "shards")}
    return _container_of(
        header | Origin(metadata["identity"], (), EARLIER_CHOICES)._asdict(), tensors
    )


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
