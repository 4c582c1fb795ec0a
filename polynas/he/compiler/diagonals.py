"""A linear step as rotations and products with plaintexts (Halevi and Shoup, CRYPTO 2018).

Each distance from an input's slot to an output's is a diagonal, and is split into a baby
rotation before the products and a giant one after their sum. Strides, padding and masks are
only zeros in the plaintexts.

Slots are complex, and the values real. So an input x travels with y, itself rotated by half a
period, as x + iy, and one plaintext a − ib serves two diagonals: the product's real part is
ax + by. Adding the conjugate at the very end removes the rest.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polynas.he.compiler.circuit import Linear, Step
from polynas.he.compiler.maps import Integers, Map, Scale
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.rotations import Tree, bushy_tree, rotation_tree

_PLAINTEXTS_PER_ROTATION = 6  # that take as long
_HOISTED_SHARE = 0.5  # what a baby rotation costs on average, where they are hoisted


@dataclass(frozen=True)
class Schedule:
    inputs: list[tuple[Step, int]]  # a source, and one of its ciphertexts
    partners: dict[Step, int]  # the rotation that each source travels with; empty if none does
    plaintexts: Integers  # a row for each: output ciphertext, input, baby, giant
    baby_trees: dict[int, Tree]  # by input
    giant_trees: list[Tree]  # by output ciphertext
    folds: list[int]  # rotations that add up the partial sums of a result shorter than its input


def schedules_of(
    steps: list[Step], layouts: dict[Step, Layout], *, hoists: bool
) -> dict[Step, Schedule]:
    linear = (step for step in steps if isinstance(step, Linear) and step.multiplied)
    return {step: _schedule(step, layouts, hoists=hoists) for step in linear}


def _schedule(step: Linear, layouts: dict[Step, Layout], *, hoists: bool) -> Schedule:
    target, maps = layouts[step], dict[Step, list[Map]]()
    for source, linear in step.multiplied:
        maps.setdefault(source, []).append(linear)
    inputs: list[tuple[Step, int]] = []
    periods = {source: min(layouts[source].period, target.period) for source in maps}
    singles, pairs = [], []
    for source, each in maps.items():
        layout, first = layouts[source], np.array([[0], [len(inputs)], [0]])
        codes = _link_codes(each, layout, target)
        singles.append(first + _diagonals(codes, layout, periods[source]))
        pairs.append(first + _diagonals(codes, layout, periods[source] // 2))
        inputs += [(source, number) for number in range(layout.ciphertexts)]
    single, paired = np.hstack(singles), np.hstack(pairs)
    overhead = _PLAINTEXTS_PER_ROTATION * (len(inputs) + target.ciphertexts)
    is_paired = paired.shape[1] + overhead < single.shape[1]
    outputs, numbers, distances = paired if is_paired else single
    babies = _split(distances, len(inputs) * (_HOISTED_SHARE if hoists else 1), target.ciphertexts)
    giant_trees = _trees(outputs, distances - babies, rotation_tree)
    span = max(layouts[each].period for each in maps)
    return Schedule(
        inputs=inputs,
        partners={source: period // 2 for source, period in periods.items() if is_paired},
        plaintexts=np.stack([outputs, numbers, babies, distances - babies], axis=1),
        baby_trees=_trees(numbers, babies, bushy_tree if hoists else rotation_tree),
        giant_trees=[giant_trees.get(number, ()) for number in range(target.ciphertexts)],
        folds=[target.period << bits for bits in range((span // target.period).bit_length() - 1)],
    )


def _diagonals(codes: Integers, source: Layout, period: int) -> Integers:
    """Rows of output ciphertext, input ciphertext and distance, which counts round `period`."""
    ends, distances = np.divmod(codes + source.slots, 2 * source.slots)
    wrapped = _distinct(ends * period + (distances + period // 2) % period)
    ends, distances = np.divmod(wrapped, period)
    return np.stack([*np.divmod(ends, source.ciphertexts), distances - period // 2])


def _link_codes(maps: list[Map], source: Layout, target: Layout) -> Integers:
    """The two ciphertexts and the distance of each link, as one number."""
    codes = []
    for linear in maps:
        if isinstance(linear, Scale):
            codes.append(
                np.arange(target.ciphertexts) * (source.ciphertexts + 1) * 2 * source.slots
            )
            continue
        # Channel, row and column have bits of a position to themselves, so their shares just add.
        shares = [
            _axis_codes(np.packbits(links != 0).tobytes(), axis, source, target)
            for axis, links in enumerate((linear.channels, linear.rows, linear.cols))
        ]
        codes.append(np.ravel(sum(np.ix_(*shares))))
    return np.concatenate(codes)


@functools.lru_cache(maxsize=1024)
def _axis_codes(packed: bytes, axis: int, source: Layout, target: Layout) -> Integers:
    origins, goals, slots = source.axes[axis], target.axes[axis], target.slots
    links = np.unpackbits(np.frombuffer(packed, np.uint8), count=len(goals) * len(origins))
    origins = origins // slots * 2 * slots + origins % slots
    goals = goals // slots * source.ciphertexts * 2 * slots - goals % slots
    return _distinct(np.add.outer(goals, origins).ravel()[links.view(bool)])


def _split(distances: Integers, inputs: float, outputs: int) -> Integers:
    """The baby part of each distance, by the split that needs the fewest rotations."""
    modulus, shift = _best_split(_distinct(distances).tobytes(), inputs, outputs)
    return (distances + shift) % modulus - shift


@functools.lru_cache(maxsize=4096)
def _best_split(packed: bytes, inputs: float, outputs: int) -> tuple[int, int]:
    distances = np.frombuffer(packed, np.int64)

    def rotations(split: tuple[int, int]) -> float:
        modulus, shift = split
        giants, babies = np.divmod(distances + shift, modulus)
        return inputs * len(_distinct(babies)) + outputs * len(_distinct(giants))

    moduli = (2**bits for bits in range(int(np.abs(distances).max(initial=0)).bit_length() + 2))
    return min(((each, each // part) for each in moduli for part in (2, 8)), key=rotations)


def _trees(
    owners: Integers, offsets: Integers, grow: Callable[[tuple[int, ...]], Tree]
) -> dict[int, Tree]:
    return {
        owner: grow(tuple(_distinct(offsets[owners == owner]).tolist()))
        for owner in _distinct(owners).tolist()
    }


def _distinct(numbers: Integers) -> Integers:
    # Several times faster than `np.unique`, which hashes.
    ordered = np.sort(numbers, axis=None)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]
