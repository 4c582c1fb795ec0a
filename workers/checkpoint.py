"""A training's state after an epoch, in one safetensors file."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.optim import Optimizer

from polynas.bundle import portable, save_tensors
from workers.results import Epoch

_FORMAT_VERSION = "1"

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    identity: str  # of the config and the data
    history: list[Epoch]
    weights: Tensors
    optimizer: list[Tensors]  # one, or with ZeRO one for each rank
    average: Tensors = field(default_factory=dict)  # of the weights, with `train.ema`

    def save(self, file: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self.weights.items()}
        tensors |= {f"average/{name}": value for name, value in self.average.items()}
        for rank, shard in enumerate(self.optimizer):
            tensors |= {f"optimizer{rank}/{name}": value for name, value in shard.items()}
        metadata = {
            "format_version": _FORMAT_VERSION,
            "identity": self.identity,
            "history": json.dumps(self.history),
            "shards": str(len(self.optimizer)),
        }
        save_tensors(file, tensors, metadata)

    @classmethod
    def read(cls, file: Path, identity: str) -> "Checkpoint | None":
        """None if there is no whole checkpoint of this training."""
        owned: dict[str, Tensors] = defaultdict(dict)
        try:
            with safe_open(file, "pt") as stored:
                metadata = stored.metadata() or {}
                label = metadata.get("format_version"), metadata.get("identity")
                if label != (_FORMAT_VERSION, identity):
                    return None
                for name in stored.keys():  # noqa: SIM118 (it is no dict)
                    owner, _, rest = name.partition("/")
                    owned[owner][rest] = stored.get_tensor(name)
        except (FileNotFoundError, SafetensorError):
            return None
        shards = [owned[f"optimizer{rank}"] for rank in range(int(metadata["shards"]))]
        history = json.loads(metadata["history"])
        return cls(identity, history, owned["network"], shards, owned["average"])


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
