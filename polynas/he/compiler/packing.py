"""Where a tensor's values sit in the slots of its ciphertexts."""

import functools
from dataclasses import dataclass

import numpy as np

from polynas.he.compiler.circuit import Linear, Step
from polynas.he.compiler.maps import Floats, Integers, Shape, Stencil

# With fewer distinct slots, an overflow could wrap to a plausible result by chance.
_SHORTEST_PERIOD = 16


@dataclass(frozen=True)
class Layout:
    """Channels are planes, one after another. A stride leaves gaps, which further channels fill.

    A tensor that leaves room in its ciphertext is repeated to fill it, so that rotating the
    ciphertext rotates the tensor. One that is too large runs on into further ciphertexts.
    """

    shape: Shape
    plane: tuple[int, int]  # rows and columns, powers of two like the gaps
    gaps: tuple[int, int]  # from one row to the next, and from one column to the next
    slots: int  # in a ciphertext

    @functools.cached_property
    def axes(self) -> tuple[Integers, Integers, Integers]:
        """A value's position is the sum of these for its channel, its row and its column."""
        channels, rows, cols = map(np.arange, self.shape)
        return (
            self.channel_offsets(channels),
            rows * self.gaps[0] * self.plane[1],
            cols * self.gaps[1],
        )

    def channel_offsets(self, channels: Integers) -> Integers:
        planes, within = np.divmod(channels, self.gaps[0] * self.gaps[1])
        rows, cols = np.divmod(within, self.gaps[1])
        return np.asarray((planes * self.plane[0] + rows) * self.plane[1] + cols)

    @functools.cached_property
    def _extent(self) -> int:
        return sum(int(each[-1]) for each in self.axes) + 1

    @property
    def period(self) -> int:
        return min(self.slots, max(_SHORTEST_PERIOD, power_of_two_from(self._extent)))

    @property
    def ciphertexts(self) -> int:
        return -(-self._extent // self.slots)

    @property
    def positions(self) -> Integers:
        return np.asarray(sum(np.ix_(*self.axes)))

    def pack(self, values: Floats) -> Floats:
        """A row of slots for each ciphertext."""
        once = np.zeros(self.ciphertexts * self.period)
        once[self.positions] = values
        return np.tile(once.reshape(self.ciphertexts, -1), self.slots // self.period)

    def unpack(self, slots: Floats) -> Floats:
        """The mean over repeats, which has less noise than any of them."""
        once: Floats = slots.reshape(self.ciphertexts, -1, self.period).mean(axis=1)
        return once.ravel()[self.positions]

    def coordinates(self) -> Integers:
        """Channel, row and column for each ciphertext and slot of a period; -1 where unused."""
        table = np.full((3, self.ciphertexts * self.period), -1)
        table[:, self.positions] = np.indices(self.shape)
        return table.reshape(3, self.ciphertexts, self.period)


def assign_layouts(steps: list[Step], slots: int) -> dict[Step, Layout]:
    """Tensors of one size share their gaps, so that they add and multiply slot by slot."""
    rows, cols = (power_of_two_from(max(x.shape[axis] for x in steps)) for axis in (1, 2))
    row_gaps, col_gaps = _gaps_by_size(steps, 1, rows), _gaps_by_size(steps, 2, cols)
    return {
        step: Layout(
            step.shape, (rows, cols), (row_gaps[step.shape[1]], col_gaps[step.shape[2]]), slots
        )
        for step in steps
    }


def _gaps_by_size(steps: list[Step], axis: int, room: int) -> dict[int, int]:
    """The gap that lets the first map to each size get by with the fewest rotations."""
    gaps = {steps[0].shape[axis]: 1, 1: room}
    for step in steps:
        if (size := step.shape[axis]) in gaps:
            continue
        assert isinstance(step, Linear)
        source, stencil = step.terms[0]
        assert isinstance(stencil, Stencil)
        targets, origins = np.nonzero(stencil.rows if axis == 1 else stencil.cols)
        origins = origins * gaps[source.shape[axis]]
        fitting = [2**bits for bits in range(room.bit_length()) if (size - 1) * 2**bits < room]
        shifts = {gap: len(set(origins - gap * targets)) for gap in reversed(fitting)}
        gaps[size] = min(shifts, key=shifts.__getitem__)
    return gaps


def power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()
