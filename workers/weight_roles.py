"""Reads from a network's trace which weights mix channels, and whether their scale matters."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from torch import Tensor, nn

from polynas.cost.trace import Node, trace

_MIXING = frozenset(("conv1d", "conv2d", "conv3d", "linear"))
_NORMS = frozenset(("batch_norm", "instance_norm"))
_ONLY_MOVING = frozenset(("split", "chunk", "getitem", "contiguous", "to"))


class Role(Enum):
    MATRIX = auto()
    NORMALISED_MATRIX = auto()  # only norms see its output, so scaling it changes nothing
    OTHER = auto()  # depthwise filters, norms, biases and the head


def weight_roles(network: nn.Module, input_shape: Sequence[int]) -> dict[Tensor, Role]:
    graph = trace(network, input_shape)
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for source in node.inputs:
            readers[source].append(node)

    def only_norms_see(node: Node) -> bool:
        return node not in graph.outputs and all(
            each.op in _NORMS or (each.op in _ONLY_MOVING and only_norms_see(each))
            for each in readers[node]
        )

    # A layer is a head if no other mixes what it gives.
    is_hidden: dict[Node, bool] = {}
    for node in reversed(graph.nodes):
        is_hidden[node] = any(each.op in _MIXING or is_hidden[each] for each in readers[node])

    uses: dict[Tensor, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for argument in (*node.args, *node.kwargs.values()):
            if isinstance(argument, nn.Parameter):
                uses[argument].append(node)

    def role_of(weight: Tensor) -> Role:
        nodes = uses[weight]
        mixes = bool(nodes) and all(each.op in _MIXING and is_hidden[each] for each in nodes)
        if not mixes or weight.ndim < 2 or _is_depthwise(weight, nodes[0]):
            return Role.OTHER
        # Weights that start at zero have no norm to keep.
        is_free = bool(weight.any()) and all(map(only_norms_see, nodes))
        return Role.NORMALISED_MATRIX if is_free else Role.MATRIX

    return {weight: role_of(weight) for weight in network.parameters()}


def _is_depthwise(weight: Tensor, node: Node) -> bool:
    return node.op != "linear" and weight.shape[1] == 1 < node.inputs[0].shape[1]
