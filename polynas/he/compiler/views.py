"""Reads reshapes, slices and sums of a traced tensor as maps of channels, rows and columns.

Each works on an *index*: a tensor of the traced shape whose entries are positions in the
flattened value that it shows, with -1 for a zero.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polynas.errors import InputError
from polynas.he.compiler.maps import Floats, Integers, Shape, Stencil

_LARGEST_MATRIX = 2**25
_LARGEST_AXIS = 2048


class TooIrregularError(InputError):
    """An operation that only a huge, general matrix could express."""


def image_shape(traced: Sequence[int]) -> Shape:
    """As channels, rows and columns. A vector is channels, and a sequence is one row."""
    sizes = tuple(traced[1:] if traced and traced[0] == 1 else traced)
    if len(sizes) > 2:
        return math.prod(sizes[:-2]), sizes[-2], sizes[-1]
    return (sizes[0], 1, sizes[1]) if len(sizes) == 2 else (math.prod(sizes), 1, 1)


def require_compact(source: Shape, target: Shape) -> None:
    """A map has a matrix for each axis, and finding a pool's takes one more axis."""
    channels, rows, cols = (first * second for first, second in zip(source, target, strict=True))
    if (
        max(channels, rows * source[2], cols * source[1]) > 4 * _LARGEST_MATRIX
        or max(rows, cols) > _LARGEST_AXIS**2
    ):
        raise TooIrregularError(f"{'×'.join(map(str, source))} is too long along one axis.")


def require_small(source: Shape, target: Shape) -> None:
    if math.prod(source) * math.prod(target) > _LARGEST_MATRIX:
        raise TooIrregularError(
            f"it mixes {math.prod(source):,} values into {math.prod(target):,} in no regular "
            "pattern. Write it as a convolution, a pool or a slice of channels, rows or columns."
        )


def selection(index: Integers, source: Shape, *, weightless: bool) -> Stencil:
    """The map that copies what `index` names."""
    target = image_shape(index.shape)
    require_compact(source, target)
    index = index.reshape(target)
    # If each axis is picked from on its own, any line through a copied value shows how.
    c, h, w = np.unravel_index(index.argmax(), target)
    lines = index[:, h, w], index[c, :, w], index[c, h, :]
    strides = source[1] * source[2], source[2], 1
    picks = [
        np.where(line < 0, -1, line // stride % size)
        for line, stride, size in zip(lines, strides, source, strict=True)
    ]
    absent = -math.prod(source)
    offsets = [np.where(x < 0, absent, x * step) for x, step in zip(picks, strides, strict=True)]
    if np.array_equal(np.maximum(sum(np.ix_(*offsets)), -1), index):
        matrices = (x[:, None] == np.arange(size) for x, size in zip(picks, source, strict=True))
        return Stencil.separable(*matrices, weightless=weightless)
    require_small(source, target)
    matrix = None if weightless else 1.0 * (index.reshape(-1, 1) == np.arange(math.prod(source)))
    return replace(Stencil.dense(matrix, source, target), is_weighted=False)


def summation(
    index: Integers, source: Shape, summed: Sequence[int], factor: float, *, weightless: bool
) -> tuple[Stencil, Integers] | None:
    """A sum over the dimensions `summed` and its flat index, if it takes whole axes."""
    count = math.prod(index.shape[each] for each in summed)
    groups = np.moveaxis(index, summed, range(-len(summed), 0)).reshape(-1, count)
    places = np.unravel_index(groups, source)
    is_kept = [bool((axis == axis[:, :1]).all()) for axis in places]
    target = [size if kept else 1 for size, kept in zip(source, is_kept, strict=True)]
    if math.prod(target) != len(groups):
        return None
    require_compact(source, (target[0], target[1], target[2]))
    channels, rows, cols = (
        np.eye(size) if kept else np.ones((1, size))
        for size, kept in zip(source, is_kept, strict=True)
    )
    kept_places = [axis[:, 0] * kept for axis, kept in zip(places, is_kept, strict=True)]
    stencil = Stencil.separable(channels, factor * rows, cols, weightless=weightless)
    return stencil, np.ravel_multi_index(kept_places, target)


def contraction(
    index: Integers, source: Shape, matrix_shape: Sequence[int], matrices: Floats | None
) -> tuple[Stencil, Integers] | None:
    """The tensor times matrices, and its flat index, if they mix channels or take all values."""
    *batch, inputs, outputs = matrix_shape
    if np.broadcast_shapes((*batch, 1), index.shape[:-1]) != index.shape[:-1]:
        return None
    rows, area = index.reshape(-1, inputs), source[1] * source[2]
    if len(rows) == 1:
        matrix = None if matrices is None else matrices.reshape(inputs, -1)[rows[0].argsort()].T
        return Stencil.dense(matrix, source, (outputs, 1, 1)), np.arange(outputs)
    channels, pixels = np.divmod(rows, area)
    numbers = np.arange(math.prod(batch)).reshape(*batch, 1)
    matrix_of_row = np.broadcast_to(numbers, index.shape[:-1]).ravel()
    _, leaders, group = np.unique(channels[:, 0], return_index=True, return_inverse=True)
    mixes_channels = (
        (pixels == pixels[:, :1]).all()
        and (channels == channels[leaders[group]]).all()
        and (matrix_of_row == matrix_of_row[leaders[group]]).all()
    )
    if not mixes_channels:
        return None
    require_compact(source, (len(leaders) * outputs, *source[1:]))
    mixing = np.zeros((len(leaders), outputs, source[0]))
    links = np.zeros(mixing.shape, bool)
    for number, row in enumerate(leaders):
        links[number][:, channels[row]] = True
        if matrices is not None:
            matrix = matrices.reshape(-1, inputs, outputs)[matrix_of_row[row]]
            mixing[number][:, channels[row]] = matrix.T
    kernel = None if matrices is None else mixing.reshape(1, 1, -1, source[0])
    same_row, same_col = (np.eye(size, dtype=np.int64) for size in source[1:])
    stencil = Stencil(links.reshape(-1, source[0]), same_row, same_col, kernel, is_weighted=True)
    return stencil, ((group[:, None] * outputs + np.arange(outputs)) * area + pixels[:, :1]).ravel()


def mask(factors: Floats, *, weightless: bool) -> Stencil:
    """A factor for every single value."""
    channels, height, width = factors.shape
    require_compact((channels, height, width), (channels, height, width))
    rows, cols = (np.diag(np.arange(1, size + 1)) for size in (height, width))
    kernel = None if weightless else factors.transpose(1, 2, 0)[..., None] * np.eye(channels)
    return Stencil(np.eye(channels, dtype=bool), rows, cols, kernel, is_weighted=False)
