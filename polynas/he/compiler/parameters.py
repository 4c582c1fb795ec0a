"""The ring and the primes for a circuit. Every choice is within 128-bit security."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polynas.he.compiler.circuit import Product, Step

# The most modulus bits for each ring, by HomomorphicEncryption.org's security guidelines. SEAL
# checks only the looser limits of 2018, which earlier programs keep.
MODULUS_BITS = {2**13: 214, 2**14: 430, 2**15: 868}
WORD_BITS = 30  # of the largest prime that the vector kernels take

_RESULT_PRIMES = 2
_RESULT_BITS = 16  # that those have beyond the scale


@dataclass(frozen=True)
class Parameters:
    """The primes that hold the result, one for each level, and one for key switching."""

    ring_degree: int
    prime_bits: tuple[int, ...]
    scale_bits: int  # of the result
    product_depths: tuple[int, ...] = ()
    result_primes: int = _RESULT_PRIMES

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Parameters":
        return cls(**_with_tuples(tree))

    @property
    def depth(self) -> int:
        return len(self.prime_bits) - self.result_primes - 1

    @property
    def fits_the_kernels(self) -> bool:
        return max(self.prime_bits) <= WORD_BITS

    @property
    def largest_result(self) -> float:
        """A quarter or so of what the last level can hold. Noise from an overflow is larger."""
        return float(2 ** (sum(self.prime_bits[: self.result_primes]) - self.scale_bits - 3))

    def scales(self, primes: Sequence[int]) -> dict[int, float]:
        """Of a ciphertext, by how many primes it has. So any two at one level can add.

        A product, divided by the prime that it drops, must have the next level's scale. Before a
        level without one, the scale is free, since the weights' own makes up the difference.
        """
        scales = {self.result_primes: 2.0**self.scale_bits}
        for count in range(self.result_primes + 1, len(primes)):
            is_free = len(primes) - count not in self.product_depths
            tied = math.sqrt(scales[count - 1] * primes[count - 1])
            scales[count] = 2.0**self.scale_bits if is_free else tied
        return scales


@dataclass(frozen=True)
class Planning:
    """What a plan assumes of the parameters and the engine. It is stored with what it made."""

    # The most levels in each ring, the smallest first. Beyond them, small primes run out.
    deepest: tuple[int, ...] = (5, 15, 32)
    result_primes: int = _RESULT_PRIMES
    hoists: bool = True  # several rotations of one ciphertext share most of their work
    tolerated_detour: float = 0.008  # the share of time that is given up to save a rotation key

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Planning":
        return cls(**_with_tuples(tree))

    def ring_for(self, depth: int) -> int:
        """The smallest with room for `depth`, or the largest if none has."""
        rooms = zip(MODULUS_BITS, self.deepest, strict=True)
        return next((ring for ring, most in rooms if depth <= most), max(MODULUS_BITS))


PLANNING = Planning()
MAX_DEPTH = PLANNING.deepest[-1]


def parameters_for(steps: Sequence[Step]) -> Parameters:
    depth, products = steps[-1].depth, {x.depth for x in steps if isinstance(x, Product)}
    return most_precise(PLANNING.ring_for(depth), depth, tuple(sorted(products)))


def most_precise(ring_degree: int, depth: int, product_depths: tuple[int, ...]) -> Parameters:
    for bits in range(WORD_BITS, 0, -1):
        # A scale above the primes costs the weights bits, and takes as many off the noise of
        # rotating, which is the larger. That noise grows as the primes near the last one in size.
        scale = bits + max(3, bits - 24)
        result_bits = scale + _RESULT_BITS
        over = max(result_bits + bits * depth + WORD_BITS - MODULUS_BITS[ring_degree], 0)
        # The last prime gives way first, as far as it stays well above the others. Then the last
        # levels lose a bit, since an error there has the least time to grow.
        last_bits = max(WORD_BITS - over, min(bits + 3, WORD_BITS))
        short = over - (WORD_BITS - last_bits)
        if short <= max(depth - 1, 0):
            break
    first = (result_bits // 2, result_bits - result_bits // 2)
    levels = [bits - 1] * short + [bits] * (depth - short)
    return Parameters(ring_degree, (*first, *levels, last_bits), scale, product_depths)


def _with_tuples(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(x) if isinstance(x, Sequence) else x for key, x in tree.items()}
