"""Linear maps between tensors of channels × rows × columns, and how they compose."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, int, int]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Scale:
    """A factor for each channel, or one for all. Without factors it is the identity."""

    factors: Floats | None = None

    is_weighted = False
    links = 0

    def __call__(self, values: Floats) -> Floats:
        return values if self.factors is None else values * self.factors[:, None, None]

    def after(self, inner: "Scale") -> "Scale":
        if self.factors is None or inner.factors is None:
            return inner if self.factors is None else self
        return Scale(self.factors * inner.factors)

    def each_channel(self, channels: int) -> Floats:
        return np.broadcast_to(1.0 if self.factors is None else self.factors, channels)


IDENTITY = Scale()


@dataclass(frozen=True, eq=False)
class Stencil:
    """Input (c, h, w) reaches output (C, H, W) times kernel[rows[H, h] - 1, cols[W, w] - 1, C, c].

    A 0 in `rows` or `cols` means no link, which is how strides and padding are written.
    Convolutions, pools, slices and dense layers all have this form, and so do chains of them.
    """

    channels: NDArray[np.bool_]  # which outputs read which inputs
    rows: Integers
    cols: Integers
    kernel: Floats | None  # None when only the cost is wanted
    is_weighted: bool  # or else it only pools, masks or moves values

    @classmethod
    def separable(
        cls, channels: NDArray[Any], rows: NDArray[Any], cols: NDArray[Any], *, weightless: bool
    ) -> "Stencil":
        """The Kronecker product of three matrices."""
        if weightless:
            return cls(channels != 0, _linked(rows), _linked(cols), None, is_weighted=False)
        row_classes, row_values = _classify(rows[..., None])
        col_classes, col_values = _classify(cols[..., None])
        kernel = np.multiply.outer(row_values @ col_values.T, channels)
        return cls(channels != 0, row_classes, col_classes, kernel, is_weighted=False)

    @classmethod
    def dense(cls, matrix: Floats | None, source: Shape, target: Shape) -> "Stencil":
        """Any matrix from the flattened source to the flattened target."""
        rows, cols = (
            np.arange(1, target[axis] * source[axis] + 1).reshape(target[axis], -1)
            for axis in (1, 2)
        )
        if matrix is not None:
            matrix = matrix.reshape(*target, *source).transpose(1, 4, 2, 5, 0, 3)
            matrix = matrix.reshape(rows.size, cols.size, target[0], source[0])
        return cls(np.ones((target[0], source[0]), bool), rows, cols, matrix, is_weighted=True)

    @property
    def shape(self) -> Shape:
        """Of the result."""
        return len(self.channels), len(self.rows), len(self.cols)

    @property
    def links(self) -> int:
        """Multiply-adds, as FLOPs are counted."""
        channels, rows, cols = map(np.count_nonzero, (self.channels, self.rows, self.cols))
        return int(channels) * int(rows) * int(cols)

    def __call__(self, values: Floats) -> Floats:
        """Apply to one tensor, in the clear."""
        if self.kernel is None:
            return np.zeros((1, 1, 1))
        source = (self.channels.shape[1], self.rows.shape[1], self.cols.shape[1])
        row_taps, col_taps = self._taps()
        values = np.tensordot(np.broadcast_to(values, source), row_taps, (1, 2))  # c w u H
        values = np.tensordot(values, col_taps, (1, 2))  # c u H v W
        return np.tensordot(self.kernel, values, ((0, 1, 3), (1, 3, 0)))

    def outline(self) -> "Stencil":
        return replace(self, kernel=None)

    def _taps(self) -> tuple[Floats, Floats]:
        """For each axis, a matrix of ones and zeros for each place in the kernel."""
        assert self.kernel is not None
        rows, cols = (
            (np.arange(1, size + 1)[:, None, None] == classes).astype(float)
            for size, classes in zip(self.kernel.shape, (self.rows, self.cols), strict=False)
        )
        return rows, cols


Map: TypeAlias = Scale | Stencil


def compose(outer: Map, inner: Map) -> Map:
    """`outer` after `inner`, as one map."""
    if outer is IDENTITY or inner is IDENTITY:
        return inner if outer is IDENTITY else outer
    match outer, inner:
        case Scale() as second, Scale() as first:
            return second.after(first)
        case Scale(np.ndarray() as factors), Stencil(kernel=np.ndarray() as kernel) as stencil:
            return replace(stencil, kernel=kernel * factors[:, None])
        case Stencil(kernel=np.ndarray() as kernel) as stencil, Scale(np.ndarray() as factors):
            return replace(stencil, kernel=kernel * factors)
        case Stencil() as last, Stencil() as before:
            return _chain(last, before)
    return outer if isinstance(outer, Stencil) else inner  # no weights to scale


def as_stencil(linear: Map, shape: Shape) -> Stencil:
    if isinstance(linear, Stencil):
        return linear
    channels, rows, cols = (np.eye(size, dtype=np.int64) for size in shape)
    kernel = np.diag(linear.each_channel(shape[0]))[None, None]
    return Stencil(channels != 0, rows, cols, kernel, is_weighted=False)


def channel_window(outputs: int, source: Shape, start: int, *, weightless: bool) -> Stencil:
    """Output channel c is the source's channel `start` + c, or zero if there is none."""
    matrices = np.eye(outputs, source[0], start, dtype=bool), *map(np.eye, source[1:])
    return Stencil.separable(*matrices, weightless=weightless)


def _chain(outer: Stencil, inner: Stencil) -> Stencil:
    channels = outer.channels.astype(np.float32) @ inner.channels.astype(np.float32) > 0
    is_weighted = outer.is_weighted or inner.is_weighted
    if outer.kernel is None or inner.kernel is None:
        rows, cols = _linked(outer.rows @ inner.rows), _linked(outer.cols @ inner.cols)
        return Stencil(channels, rows, cols, None, is_weighted)
    # Two places are alike if the same pairs of taps join them. Only borders make many kinds.
    (rows, row_pairs), (cols, col_pairs) = (
        _classify(np.einsum("aom,bmi->oiab", last, first, optimize=True))
        for last, first in zip(outer._taps(), inner._taps(), strict=True)
    )
    pairs = np.tensordot(outer.kernel, inner.kernel, (3, 2))  # a c O b d i
    by_row = np.tensordot(row_pairs, pairs, ((1, 2), (0, 3)))  # u c O d i
    kernel = np.tensordot(col_pairs, by_row, ((1, 2), (1, 3))).swapaxes(0, 1)
    return Stencil(channels, rows, cols, np.ascontiguousarray(kernel), is_weighted)


def _classify(profiles: NDArray[Any]) -> tuple[Integers, Floats]:
    """Number the distinct non-zero entries of a matrix of arrays from 1, and list them."""
    flat = profiles.reshape(*profiles.shape[:2], -1).astype(float)
    is_linked = flat.any(axis=2)
    distinct, numbers = np.unique(flat[is_linked], axis=0, return_inverse=True)
    classes = np.zeros(is_linked.shape, np.int64)
    classes[is_linked] = numbers.ravel() + 1
    return classes, distinct.reshape(-1, *profiles.shape[2:])


def _linked(matrix: NDArray[Any]) -> Integers:
    return np.where(matrix != 0, 1, 0)
