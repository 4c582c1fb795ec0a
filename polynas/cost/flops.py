"""The multiply-adds of each traced operation."""

import math

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from polynas.cost.algebra import TRANSPOSED, WEIGHTED
from polynas.cost.trace import Node

_MATRIX_PRODUCTS = frozenset(("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "inner"))
# How these come apart into matrix products is torch's to say.
_COMPOSITE = frozenset(
    (
        "addbmm",
        "addmm",
        "baddbmm",
        "einsum",
        "gru",
        "linalg_multi_dot",
        "lstm",
        "multi_head_attention_forward",
        "rnn_relu",
        "rnn_tanh",
        "scaled_dot_product_attention",
        "tensordot",
    )
)


def multiply_adds(node: Node) -> int:
    """Of convolutions, linear layers and matrix products. Norms are free, as in the papers."""
    if node.part or node.is_in_norm:  # an operation's later results come with its first
        return 0
    if node.op in WEIGHTED | TRANSPOSED:
        weight = node.args[1] if len(node.args) > 1 else node.kwargs["weight"]
        positions = node.inputs[0].shape if node.op in TRANSPOSED else node.shape
        return math.prod(positions) * math.prod(weight.shape[1:])
    if node.op == "bilinear":
        return math.prod(node.shape) * math.prod(node.args[2].shape[1:])
    if node.op in _MATRIX_PRODUCTS:
        left = node.args[1 if node.func.__name__ == "__rmatmul__" else 0]
        return math.prod(node.shape) * math.prod(left.shape[-1:])
    return _counted_by_torch(node) if node.op in _COMPOSITE else 0


def _counted_by_torch(node: Node) -> int:
    def empty(like: Node | torch.Tensor) -> torch.Tensor:
        return torch.empty(like.shape, device="meta")

    args, kwargs = tree_map_only((Node, torch.Tensor), empty, (node.args, node.kwargs))
    with FlopCounterMode(display=False) as counter:
        node.func(*args, **kwargs)
    return int(counter.get_total_flops()) // 2
