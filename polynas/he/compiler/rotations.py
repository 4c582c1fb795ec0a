"""Reaches many rotations of a ciphertext with few Galois keys, each of which is megabytes."""

import functools
from collections.abc import Iterable, Mapping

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


@functools.lru_cache(maxsize=4096)
def bushy_tree(offsets: tuple[int, ...]) -> Tree:
    """The like with few parents, for an engine on which their further children come cheap."""
    wanted, parents = set(offsets) - {0}, dict[int, int]()
    bits = range(max(map(abs, wanted), default=0).bit_length() + 1)
    steps = [sign * 2**bit for bit in bits for sign in (1, -1)]
    around = {0: {*steps} & wanted}
    while wanted:
        parent = max(around, key=lambda each: len(around[each] & wanted))
        links = [(child, parent) for child in sorted(around[parent] & wanted)]
        for child, parent in links or rotation_tree((min(sorted(wanted), key=abs),)):
            if child not in around:
                wanted.discard(child)
                parents[child], around[child] = parent, {child + step for step in steps} & wanted
    return tuple(parents.items())


def children_of(tree: Tree) -> dict[int, list[int]]:
    """Parents come after their own."""
    children: dict[int, list[int]] = {}
    for offset, parent in tree:
        children.setdefault(parent, []).append(offset)
    return children


def choose_keys(weight_of_step: Mapping[int, float], tolerance: float) -> tuple[int, ...]:
    """The steps that get a key, given how much time is spent on each.

    One is left out if repeating a shorter step adds less than `tolerance` to all rotations' time.
    """
    allowance = tolerance * sum(weight_of_step.values())
    keys: list[int] = []
    for step in sorted(weight_of_step, key=abs):
        key = key_for(step, keys)
        if key is None or weight_of_step[step] * (step // key - 1) > allowance:
            keys.append(step)
    return tuple(sorted(keys))


def key_for(step: int, keys: Iterable[int]) -> int | None:
    """The key to repeat for a rotation by `step`."""
    return max((key for key in keys if key and step // key >= 1), key=abs, default=None)
