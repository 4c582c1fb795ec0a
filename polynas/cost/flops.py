"""The multiply-adds of each traced operation."""

import math
from contextlib import suppress

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from polynas.cost.algebra import TRANSPOSED, WEIGHTED, WITHOUT_MATRICES
from polynas.cost.trace import Node

_MATRIX_PRODUCTS = frozenset(("matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "vdot", "inner"))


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
    # How any other, such as an attention or a recurrent cell, comes apart is torch's to say.
    operands = (
        x for x in tree_leaves((node.args, node.kwargs)) if isinstance(x, Node | torch.Tensor)
    )
    may_multiply = node.op not in WITHOUT_MATRICES and sum(len(x.shape) > 0 for x in operands) > 1
    return _counted_by_torch(node) if may_multiply else 0


def _counted_by_torch(node: Node) -> int:
    def empty(like: Node | torch.Tensor) -> torch.Tensor:
        return torch.empty(like.shape, device="meta")

    args, kwargs = tree_map_only((Node, torch.Tensor), empty, (node.args, node.kwargs))
    # What refuses these stand-ins wants indices or a mask, and multiplies no matrices.
    with FlopCounterMode(display=False) as counter, suppress(RuntimeError, IndexError, TypeError):
        node.func(*args, **kwargs)
    return int(counter.get_total_flops()) // 2
