"""What each of torch's operations means in a circuit.

A rule takes the node and then the arguments of torch's own function. It returns None for a
form that it does not cover, which then becomes a general matrix.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map

from polynas.cost.trace import Node
from polynas.he.compiler import views
from polynas.he.compiler.maps import Floats, Integers, Stencil
from polynas.he.compiler.operands import Arithmetic, Operand

Rule = Callable[..., Operand | None]


def _unchanged(do: Arithmetic, node: Node, x: Any, *_: Any, **__: Any) -> Operand | None:
    return x if isinstance(x, Operand) else None


def _reshape(do: Arithmetic, node: Node, x: Any, *_: Any, **__: Any) -> Operand | None:
    return Operand(x.value, node.shape, x.order) if isinstance(x, Operand) else None


def _permute(do: Arithmetic, node: Node, x: Operand, *args: Any, **kwargs: Any) -> Operand:
    index = node.call((torch.from_numpy(x.index), *args), kwargs)
    return Operand.showing(x.value, node.shape, index.numpy())


def _copy(do: Arithmetic, node: Node, *args: Any, **kwargs: Any) -> Operand | None:
    """Slices, concatenations and the like: run on numbered tensors, they show what goes where."""
    operands = _operands_in((args, kwargs))
    if any(
        isinstance(x, Tensor) and x.is_meta and not x.is_floating_point()
        for x in tree_leaves((args, kwargs))
    ):
        return None  # an index that has no values

    def result(numbered: Operand | None) -> Floats:
        def stand_in(x: Operand) -> Tensor:
            return torch.from_numpy(x.index + 1.0 if x is numbered else np.zeros(x.shape))

        return _call(node, stand_in, args, kwargs).detach().numpy()

    constant = result(None)
    indices = ((each, np.rint(result(each) - constant).astype(np.int64) - 1) for each in operands)
    parts = [do.selected(x.value, index) for x, index in indices if index.max(initial=-1) >= 0]
    if not parts:
        return None
    bias = constant.reshape(parts[0].shape) if constant.any() else np.zeros((1, 1, 1))
    return Operand(do.builder.add(parts, bias), node.shape)


def _add(do: Arithmetic, node: Node, input: Any, other: Any, *, alpha: float = 1) -> Operand:
    if "rsub" in node.func.__name__:
        input, other = other, input
    factor = -alpha if node.op in ("sub", "subtract") else alpha
    if not isinstance(other, Operand):
        return do.shifted(input, factor * do.numbers(other))
    other = other if factor == 1 else do.scaled(other, do.numbers(factor))
    if not isinstance(input, Operand):
        return do.shifted(other, do.numbers(input))
    return do.plus([input, other], node.shape)


def _negate(do: Arithmetic, node: Node, input: Operand) -> Operand:
    return do.scaled(input, do.numbers(-1))


def _scale(do: Arithmetic, node: Node, input: Any, other: Any) -> Operand:
    x, constant = (input, other) if isinstance(input, Operand) else (other, input)
    return do.scaled(x, do.numbers(constant))


def _divide(do: Arithmetic, node: Node, input: Operand, other: Any, **_: Any) -> Operand:
    return do.scaled(input, 1 / do.numbers(other))


def _power(do: Arithmetic, node: Node, input: Operand, exponent: float = 2) -> Operand:
    squares = [input]
    for _ in range(int(exponent).bit_length() - 1):
        squares.append(do.times([squares[-1]] * 2, node.shape))
    factors = [each for bit, each in enumerate(squares) if int(exponent) >> bit & 1]
    return do.times(factors, node.shape)


def _batch_norm(
    do: Arithmetic,
    node: Node,
    input: Operand,
    running_mean: Tensor,
    running_var: Tensor,
    *others: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    **_: Any,
) -> Operand | None:
    if others:
        return None
    factors = do.numbers(1 if weight is None else weight) / np.sqrt(do.numbers(running_var) + eps)
    shifts = do.numbers(0 if bias is None else bias) - factors * do.numbers(running_mean)
    by_channel = (-1, *[1] * (len(node.shape) - 2))
    return do.shifted(do.scaled(input, factors.reshape(by_channel)), shifts.reshape(by_channel))


def _convolve(
    do: Arithmetic,
    node: Node,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Operand | None:
    if _operands_in((weight, bias)) or (input.shape[0], len(input.shape)) != (1, weight.ndim):
        return None
    (inputs, *sizes), outputs, axes = views.image_shape(input.shape), len(weight), weight.ndim - 2
    views.require_compact(views.image_shape(input.shape), views.image_shape(node.shape))
    taps = [np.ones((1, 1), np.int64)] * (2 - axes)
    for axis in range(-axes, 0):
        options = [_along(each, axis) for each in (stride, padding, dilation)]
        taps.append(_taps(sizes[axis], weight.shape[axis], *options))
    links = np.arange(outputs)[:, None] * groups // outputs == np.arange(inputs) * groups // inputs
    kernel = None
    if not do.weightless:
        filters = do.numbers(weight).reshape(-1, *(1, *weight.shape[2:])[-2:])
        kernel = np.zeros((*filters.shape[1:], outputs, inputs))
        kernel[:, :, links] = filters.transpose(1, 2, 0)
    result = do.mapped(
        Stencil(links, taps[0], taps[1], kernel, is_weighted=True), input, node.shape
    )
    return result if bias is None else do.shifted(result, do.numbers(bias).reshape(-1, *[1] * axes))


def _along(option: Any, axis: int) -> Any:
    return option if isinstance(option, int | str) else option[axis % len(option)]


@functools.lru_cache(maxsize=256)
def _taps(size: int, kernel: int, stride: int, padding: int | str, dilation: int) -> Integers:
    """Convolving each unit vector with 1, 2, 3… shows which tap joins which two places."""
    units = torch.eye(size, dtype=torch.float64, device="cpu")[:, None]
    taps = torch.arange(1, kernel + 1, dtype=torch.float64, device="cpu")[None, None]
    return functional.conv1d(units, taps, None, stride, padding, dilation)[:, 0].T.long().numpy()


def _pool(do: Arithmetic, node: Node, input: Operand, *args: Any, **kwargs: Any) -> Operand | None:
    if input.shape[0] != 1 or len(input.shape) not in (3, 4) or node.shape[:2] != input.shape[:2]:
        return None
    channels, height, width = source = views.image_shape(input.shape)
    views.require_compact(source, views.image_shape(node.shape))

    def pooled(planes: Floats) -> Floats:
        batch = torch.tensor(planes).reshape(-1, 1, *input.shape[2:])
        result: Floats = node.call((batch, *args), kwargs).numpy()
        return result.reshape(len(planes), *views.image_shape(node.shape)[1:])

    # An average over a window, like an interpolation, is one over rows times one over columns.
    by_row = pooled(np.eye(height)[:, :, None] * np.ones(width))[:, :, 0].T
    by_col = pooled(np.eye(width)[:, None, :] * np.ones((height, 1)))[:, 0, :].T
    matrices = np.eye(channels, dtype=bool), by_row / by_row[0].sum(), by_col
    return do.mapped(Stencil.separable(*matrices, weightless=do.weightless), input, node.shape)


def _sum(
    do: Arithmetic, node: Node, input: Operand, dim: Any = None, *_: Any, **options: Any
) -> Operand | None:
    dim = options.get("axis", dim)
    summed = [dim] if isinstance(dim, int) else list(dim or range(len(input.shape)))
    factor = math.prod(node.shape) / math.prod(input.shape) if node.op == "mean" else 1
    found = views.summation(
        input.index, input.value.shape, summed, factor, weightless=do.weightless
    )
    return found and _viewed(do, input, node.shape, *found)


def _linear(do: Arithmetic, node: Node, input: Any, weight: Any, bias: Any = None) -> Any:
    if _operands_in((weight, bias)) or weight.ndim != 2:
        return None
    result = _contract(do, input, weight.T, node.shape)
    return result if result is None or bias is None else do.shifted(result, do.numbers(bias))


def _matmul(do: Arithmetic, node: Node, input: Any, other: Any) -> Operand | None:
    if min(len(input.shape), len(other.shape)) < 2:
        return None
    if not isinstance(other, Operand):
        return _contract(do, input, other, node.shape)
    if not isinstance(input, Operand):
        flipped = (*node.shape[:-2], node.shape[-1], node.shape[-2])
        result = _contract(do, _transposed(other), input.mT, flipped)
        return result and _transposed(result)
    # Both are encrypted: every pair's product, and then a sum.
    left = Operand(input.value, (*input.shape, 1), input.order)
    right = Operand(other.value, (*other.shape[:-2], 1, *other.shape[-2:]), other.order)
    return _sum(do, node, do.times([left, right], np.broadcast_shapes(left.shape, right.shape)), -2)


def _transposed(x: Operand) -> Operand:
    return Operand.showing(x.value, x.index.mT.shape, x.index.mT)


def _contract(do: Arithmetic, x: Operand, matrix: Tensor, shape: Sequence[int]) -> Operand | None:
    weights = None if do.weightless else do.numbers(matrix)
    found = views.contraction(x.index, x.value.shape, matrix.shape, weights)
    return found and _viewed(do, x, shape, *found)


def _viewed(
    do: Arithmetic, x: Operand, shape: Sequence[int], stencil: Stencil, index: Integers
) -> Operand:
    return Operand.showing(do.builder.apply(stencil, x.value), shape, index)


def as_matrices(do: Arithmetic, node: Node, *args: Any, **kwargs: Any) -> Operand:
    """Any affine operation, as the matrices that are its derivatives."""
    operands, target = _operands_in((args, kwargs)), views.image_shape(node.shape)
    for each in operands:
        views.require_small(each.value.shape, target)

    def result(*values: Tensor) -> Tensor:
        shown = {x: flat[torch.tensor(x.index)] for x, flat in zip(operands, values, strict=True)}
        return _call(node, shown.__getitem__, args, kwargs).flatten()

    matrices: list[Floats | None] = [None] * len(operands)
    bias = np.zeros(target)
    if not do.weightless:
        zeros = [torch.zeros(math.prod(x.shape), dtype=torch.float64) for x in operands]
        derivatives = torch.func.jacrev(result, tuple(range(len(zeros))), chunk_size=256)(*zeros)
        matrices, bias = list(map(do.numbers, derivatives)), do.numbers(result(*zeros))
    parts = [
        do.builder.apply(Stencil.dense(matrix, x.value.shape, target), x.value)
        for x, matrix in zip(operands, matrices, strict=True)
    ]
    return Operand(do.builder.add(parts, bias.reshape(target)), node.shape)


def _operands_in(arguments: Any) -> list[Operand]:
    return list(dict.fromkeys(x for x in tree_leaves(arguments) if isinstance(x, Operand)))


def _call(node: Node, stand_in: Callable[[Operand], Tensor], args: Any, kwargs: Any) -> Tensor:
    def plain(value: Any) -> Any:
        if isinstance(value, Operand):
            return stand_in(value)
        if not isinstance(value, Tensor):
            return value
        known = torch.zeros(value.shape) if value.is_meta else value.cpu()
        return known.double() if known.is_floating_point() else known

    return node.call(*tree_map(plain, (args, kwargs)))


_NAMES: dict[Rule, str] = {
    _unchanged: "to type_as float double contiguous clone detach dropout dropout1d dropout2d"
    " dropout3d alpha_dropout pos",
    _reshape: "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze",
    _permute: "permute transpose swapaxes swapdims movedim t T mT",
    _copy: "cat concat concatenate stack split chunk unbind getitem setitem narrow select pad roll"
    " flip expand expand_as repeat repeat_interleave tile unfold index_select tensor_split"
    " masked_fill pixel_shuffle pixel_unshuffle channel_shuffle",
    _add: "add sub subtract",
    _negate: "neg negative",
    _scale: "mul multiply",
    _divide: "div divide truediv true_divide",
    _power: "pow square",
    _batch_norm: "batch_norm",
    _convolve: "conv1d conv2d",
    _pool: "avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d interpolate",
    _sum: "sum mean",
    _linear: "linear",
    _matmul: "matmul mm bmm",
}
RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
