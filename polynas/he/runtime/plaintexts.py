"""Reads a linear step's diagonals out of its weights."""

import functools
from typing import NamedTuple

import numpy as np

from polynas.he.compiler.circuit import Linear, Step
from polynas.he.compiler.maps import Floats, Integers, Stencil, as_stencil
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.plan import Plan
from polynas.he.runtime.seal import Scheme, Slots


class Row(NamedTuple):
    """It multiplies `input` rotated by `baby`, in a sum that is then rotated by `giant`."""

    output: int
    input: int
    baby: int
    giant: int


def imaginary_units(slots: int) -> Slots:
    """The slots of the monomial X^(N/2), which is exact and so needs no scale."""
    return np.resize([1j, -1j], slots)


class Plaintexts:
    """Those of one linear step. The rows of each sum are together."""

    def __init__(self, plan: Plan, step: Linear, scheme: Scheme) -> None:
        self.step, self.primes = step, plan.primes_before(step)
        self._plan, self._schedule, self._scheme = plan, plan.schedules[step], scheme
        rows = map(Row._make, self._schedule.plaintexts.tolist())
        self.rows = sorted(rows, key=lambda each: (each.output, each.giant))

    def values(self, row: Row) -> Slots:
        source, number = self._schedule.inputs[row.input]
        reader, lanes = self._readers[source], self._plan.lanes

        def read(baby: int) -> Floats:
            return reader.values(number, row.output, baby, row.giant).repeat(lanes)

        if not self._schedule.partners:
            return read(row.baby)
        # Times a rotation of x ± iy, this has the real part own·x + partner's·y.
        partners = read(row.baby + self._schedule.partners[source]) * self._units
        return read(row.baby) + partners if row.baby * lanes % 2 else read(row.baby) - partners

    @functools.cached_property
    def _units(self) -> Slots:
        return imaginary_units(self._scheme.slots)

    @functools.cached_property
    def _readers(self) -> dict[Step, "DiagonalReader"]:
        def reader(source: Step) -> DiagonalReader:
            # A source from further up is given this level's scale, which the weights make up for.
            scales = self._scheme.scales
            relabelling = scales[self.primes] / scales[self._plan.primes_before(source) - 1]
            doubling = 2 if self._schedule.partners else 1  # by adding the conjugate
            return DiagonalReader(self.step, source, self._plan.layouts, relabelling / doubling)

        return {source: reader(source) for source in dict(self._schedule.inputs)}


class DiagonalReader:
    """For the terms of `step` that read `source`, times `factor`."""

    def __init__(
        self, step: Linear, source: Step, layouts: dict[Step, Layout], factor: float = 1
    ) -> None:
        origin, target = layouts[source], layouts[step]
        self._span = max(origin.period, target.period)
        self._repeats = target.slots // self._span
        # The folds meet a source that is shorter than the longest several times over.
        longest = max(layouts[term.source].period for term in step.multiplied)
        factor /= max(longest // self._span, 1)
        maps = (term.map for term in step.multiplied if term.source is source)
        rows, cols, kernel = _summed([as_stencil(each, source.shape) for each in maps])
        # One flat table for each look-up. An unused slot reads a border of class 0, all zeros.
        self._kernel = (factor * kernel).ravel()
        self._rows = np.pad(rows, ((1, 0), (1, 0))).ravel() * kernel[0].size
        self._cols = np.pad(cols, ((1, 0), (1, 0))).ravel() * kernel[0, 0].size
        channels, height, width = origin.shape
        self._inputs = self._indices(origin, (1, 1, 1))
        self._outputs = self._indices(target, (channels, height + 1, width + 1))

    def values(self, input: int, output: int, baby: int, giant: int) -> Floats:
        """What multiplies `input` rotated by `baby`, for a product then rotated by `giant`."""
        inputs, outputs = self._inputs[input], self._outputs[output]
        channels, rows, cols = self._window(inputs, baby) + self._window(outputs, -giant)
        once = self._kernel.take(self._rows.take(rows) + self._cols.take(cols) + channels)
        return np.tile(once, self._repeats)

    def _indices(self, layout: Layout, strides: tuple[int, int, int]) -> Integers:
        channels, rows, cols = layout.coordinates()
        indices = np.stack([np.maximum(channels, 0), rows + 1, cols + 1], axis=1)
        # Two spans long, so that any rotation is a slice.
        return np.tile(indices * np.array(strides)[:, None], 2 * self._span // layout.period)

    def _window(self, indices: Integers, shift: int) -> Integers:
        return indices[:, shift % self._span :][:, : self._span]


def _summed(stencils: list[Stencil]) -> tuple[Integers, Integers, Floats]:
    """Rows, columns and kernel of their sum. Here the kernel has the block of class 0 too."""
    (rows, row_members), (cols, col_members) = (
        _joint_classes([each.rows for each in stencils]),
        _joint_classes([each.cols for each in stencils]),
    )
    kernel = np.zeros((len(row_members), len(col_members), *stencils[0].channels.shape))
    for stencil, own_rows, own_cols in zip(stencils, row_members.T, col_members.T, strict=True):
        assert stencil.kernel is not None
        kernel += np.pad(stencil.kernel, ((1, 0), (1, 0), (0, 0), (0, 0)))[own_rows][:, own_cols]
    return rows, cols, kernel


def _joint_classes(classes: list[Integers]) -> tuple[Integers, Integers]:
    table = np.pad(np.reshape(classes, (len(classes), -1)), ((0, 0), (1, 0))).T
    members, joint = np.unique(table, axis=0, return_inverse=True)
    return joint.ravel()[1:].reshape(classes[0].shape), members
