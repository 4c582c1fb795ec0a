"""Reaches many rotations of a ciphertext with few Galois keys, each of which is megabytes."""

import functools
from collections.abc import Iterable, Mapping

# A key is left out if repeating a shorter step adds less than this to all rotations' time.
_TOLERATED_DETOUR = 0.015

CONJUGATE = 0  # among the steps that have keys, as in SEAL

Tree = tuple[tuple[int, int], ...]  # (offset, the offset that it is one step from), parents first


@functools.lru_cache(maxsize=4096)
def rotation_tree(offsets: tuple[int, ...]) -> Tree:
    """Joins every offset to 0 by steps of ± a power of two, through the others where it can."""
    reached, parents = {0}, {}

    def reach(offset: int) -> None:
        if offset in reached:
            return
        sign, bits = (1 if offset > 0 else -1), abs(offset).bit_length()
        nearer = [offset - sign * 2**bit for bit in range(bits + 1) if 2**bit < 2 * abs(offset)]
        parent = next((each for each in nearer if each in reached), min(nearer, key=abs))
        reach(parent)
        reached.add(offset)
        parents[offset] = parent

    for offset in sorted(offsets, key=abs):
        reach(offset)
    return tuple(parents.items())


def choose_keys(weight_of_step: Mapping[int, float]) -> tuple[int, ...]:
    """The steps that get a key, given how much time is spent on each."""
    allowance = _TOLERATED_DETOUR * sum(weight_of_step.values())
    keys: list[int] = []
    for step in sorted(weight_of_step, key=abs):
        key = key_for(step, keys)
        if key is None or weight_of_step[step] * (step // key - 1) > allowance:
            keys.append(step)
    return tuple(sorted(keys))


def key_for(step: int, keys: Iterable[int]) -> int | None:
    """The key to repeat for a rotation by `step`."""
    return max((key for key in keys if key and step // key >= 1), key=abs, default=None)
