"""Reads a diagonal's values out of the weights. They are made when needed and never kept:
a small network's plaintexts would fill gigabytes.
"""

import numpy as np

from polynas.he.compiler.maps import Floats, Integers, Map, as_stencil
from polynas.he.compiler.packing import Layout


class DiagonalReader:
    """For the sum of `maps` from one source, times `factor`."""

    def __init__(self, maps: list[Map], source: Layout, target: Layout, factor: float) -> None:
        self._span = max(source.period, target.period)
        self._repeats = target.slots // self._span
        self._inputs, self._outputs = self._coordinates(source), self._coordinates(target)
        self._tables = []
        for stencil in (as_stencil(each, source.shape) for each in maps):
            assert stencil.kernel is not None
            # Class 0 is a block of zeros, and an unused slot's -1 finds it in the added border.
            kernel = np.pad(stencil.kernel * factor, ((1, 0), (1, 0), (0, 0), (0, 0)))
            rows, cols = np.pad(stencil.rows, (0, 1)), np.pad(stencil.cols, (0, 1))
            self._tables.append((rows, cols, kernel))

    def values(self, input: int, output: int, baby: int, giant: int) -> Floats:
        """What multiplies `input` rotated by `baby`, for a product then rotated by `giant`."""
        c, h, w = self._window(self._inputs[:, input], baby)
        to_c, to_h, to_w = self._window(self._outputs[:, output], -giant)
        parts = (
            kernel[rows[to_h, h], cols[to_w, w], to_c, c] for rows, cols, kernel in self._tables
        )
        return np.tile(sum(parts), self._repeats)

    def _coordinates(self, layout: Layout) -> Integers:
        # Two spans long, so that any rotation is a slice.
        return np.tile(layout.coordinates(), 2 * self._span // layout.period)

    def _window(self, coordinates: Integers, shift: int) -> Integers:
        return coordinates[:, shift % self._span :][:, : self._span]
