"""A linear step as rotations and products with plaintexts (Halevi and Shoup, CRYPTO 2018).

Each distance from an input's slot to an output's is a diagonal, and is split into a baby
rotation before the products and a giant one after their sum. Strides, padding and masks are
only zeros in the plaintexts.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polynas.he.compiler.circuit import Linear, Step
from polynas.he.compiler.maps import Integers, Map, Scale
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.rotations import Tree, rotation_tree


class Diagonals(NamedTuple):
    """Columns of one table."""

    source: Integers  # counts through the step's sources
    input: Integers  # which of that source's ciphertexts
    output: Integers
    baby: Integers
    giant: Integers


@dataclass(frozen=True)
class Schedule:
    sources: list[Step]
    diagonals: Diagonals
    babies: dict[tuple[int, int], Tree]  # by source and input
    giants: list[Tree]  # by output
    folds: list[int]  # rotations that add up the partial sums of a result shorter than its input


def schedule(step: Linear, layouts: dict[Step, Layout]) -> Schedule:
    target, maps = layouts[step], dict[Step, list[Map]]()
    for source, linear in step.multiplied:
        maps.setdefault(source, []).append(linear)
    tables = [_distances(each, layouts[source], target) for source, each in maps.items()]
    source = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    outputs, inputs, distances = np.concatenate(tables, axis=1)
    ciphertexts = sum(layouts[each].ciphertexts for each in maps)
    babies = _split(distances, ciphertexts, target.ciphertexts)
    diagonals = Diagonals(source, inputs, outputs, babies, distances - babies)
    span = max(layouts[each].period for each in maps)
    stride = max(layouts[each].ciphertexts for each in maps)
    by_input = _trees(source * stride + inputs, babies)
    by_output = _trees(outputs, diagonals.giant)
    return Schedule(
        sources=list(maps),
        diagonals=diagonals,
        babies={divmod(number, stride): tree for number, tree in by_input.items()},
        giants=[by_output.get(number, ()) for number in range(target.ciphertexts)],
        folds=[target.period << bits for bits in range((span // target.period).bit_length() - 1)],
    )


def _distances(maps: list[Map], source: Layout, target: Layout) -> Integers:
    """Rows of output ciphertext, input ciphertext and distance, for each diagonal in use."""
    slots, period = target.slots, min(source.period, target.period)
    # Channel, row and column have bits of a position to themselves, so their distances just add.
    codes = []
    for linear in maps:
        total = np.array([slots])
        if isinstance(linear, Scale):
            total = total + np.arange(target.ciphertexts) * (source.ciphertexts + 1) * 2 * slots
        else:
            axes = zip(
                (linear.channels, linear.rows, linear.cols), source.axes, target.axes, strict=True
            )
            for links, origins, goals in axes:
                origins = origins // slots * 2 * slots + origins % slots
                goals = goals // slots * source.ciphertexts * 2 * slots - goals % slots
                total = np.add.outer(total, _distinct(np.add.outer(goals, origins)[links != 0]))
        codes.append(total.ravel())
    pairs, distances = np.divmod(np.concatenate(codes), 2 * slots)
    pairs, distances = np.divmod(
        _distinct(pairs * period + (distances + period // 2) % period), period
    )
    return np.stack([*np.divmod(pairs, source.ciphertexts), distances - period // 2])


def _split(distances: Integers, inputs: int, outputs: int) -> Integers:
    """The baby part of each distance, by the split that needs the fewest rotations."""
    modulus, shift = _best_split(_distinct(distances).tobytes(), inputs, outputs)
    return (distances + shift) % modulus - shift


@functools.lru_cache(maxsize=4096)
def _best_split(packed: bytes, inputs: int, outputs: int) -> tuple[int, int]:
    distances = np.frombuffer(packed, np.int64)

    def rotations(split: tuple[int, int]) -> int:
        modulus, shift = split
        giants, babies = np.divmod(distances + shift, modulus)
        return inputs * len(_distinct(babies)) + outputs * len(_distinct(giants))

    moduli = (2**bits for bits in range(int(np.abs(distances).max(initial=0)).bit_length() + 2))
    return min(((each, each // part) for each in moduli for part in (2, 8)), key=rotations)


def _trees(owners: Integers, offsets: Integers) -> dict[int, Tree]:
    order = np.argsort(owners, kind="stable")
    numbers, starts = np.unique(owners[order], return_index=True)
    groups = np.split(offsets[order], starts[1:])
    return {
        int(number): rotation_tree(tuple(_distinct(group).tolist()))
        for number, group in zip(numbers, groups, strict=False)
    }


def _distinct(numbers: Integers) -> Integers:
    # Several times faster than `np.unique`, which hashes.
    ordered = np.sort(numbers, axis=None)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])[: len(ordered)]]
