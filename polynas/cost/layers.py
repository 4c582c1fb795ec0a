"""A network's costs, layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from polynas.cost.flops import multiply_adds
from polynas.cost.trace import Node, trace


@dataclass(frozen=True)
class LayerCosts:
    name: str
    kind: str
    output_shape: tuple[int, ...]
    params: int
    flops: int


def count_params(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters() if each.requires_grad)


def costs_by_layer(module: nn.Module, input_shape: Sequence[int]) -> list[LayerCosts]:
    """The module's children in the order that they run, with containers opened."""
    layers = _open_containers(module, "")
    nodes: dict[str, list[Node]] = {}
    for node in trace(module, input_shape, layers).nodes:
        if node.layer is not None:
            nodes.setdefault(node.layer, []).append(node)
    return [
        LayerCosts(
            name=name,
            kind=type(layers[name]).__name__,
            output_shape=ran[-1].shape[1:],
            params=count_params(layers[name]),
            flops=sum(map(multiply_adds, ran)),
        )
        for name, ran in nodes.items()
    ]


def _open_containers(module: nn.Module, prefix: str) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {}
    for name, child in module.named_children():
        if type(child) in (nn.Sequential, nn.ModuleList, nn.ModuleDict):
            layers |= _open_containers(child, f"{prefix}{name}.")
        else:
            layers[prefix + name] = child
    return layers
