"""A training's state after an epoch, in one safetensors file."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from polynas.bundle import portable
from polynas.files import atomically

_FORMAT_VERSION = "1"


def save_checkpoint(
    file: Path, identity: str, network: nn.Module, optimizer: Optimizer, history: Any
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{k}": v for k, v in state.items() if v is not None}
    metadata = {
        "format_version": _FORMAT_VERSION,
        "identity": identity,
        "history": json.dumps(history),
    }
    with atomically(file) as scratch:
        save_file(portable(tensors), scratch, metadata)


def restore_checkpoint(file: Path, identity: str, network: nn.Module, optimizer: Optimizer) -> Any:
    """Return the saved history, or None if there is no whole checkpoint of this training."""
    try:
        with safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            if (metadata.get("format_version"), metadata.get("identity")) != (
                _FORMAT_VERSION,
                identity,
            ):
                return None
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (FileNotFoundError, SafetensorError):
        return None
    weights: dict[str, Tensor] = {}
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    parameters = optimizer.param_groups[0]["params"]
    for name, tensor in tensors.items():
        owner, _, rest = name.partition("/")
        if owner == "network":
            weights[rest] = tensor
        else:
            index, key = rest.split("/")
            parameter = parameters[int(index)]
            # In its parameter's memory layout, or the optimiser leaves its fast path.
            has_its_shape = tensor.shape == parameter.shape
            states[int(index)][key] = (
                parameter.detach().clone().copy_(tensor) if has_its_shape else tensor
            )
    network.load_state_dict(weights)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(states)})
    return json.loads(metadata["history"])
