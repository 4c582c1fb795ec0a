"""The ring and the primes that each back end wants. Every choice is within 128-bit security."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from polynas.he.compiler.circuit import Product, Step

BackendName = Literal["fast", "seal"]

# The most modulus bits for each ring, from the Homomorphic Encryption Standard. SEAL checks too.
MODULUS_BITS = {2**13: 218, 2**14: 438, 2**15: 881}

# On SEAL each level's prime is as large as the scale, which sets the precision.
_SEAL_LEVEL_BITS = (30, 45)
# The first prime holds the result, and the last serves key switching. Both have to be larger.
_SEAL_END_BITS = (48, 60)

MAX_DEPTH = (max(MODULUS_BITS.values()) - 2 * _SEAL_END_BITS[0]) // _SEAL_LEVEL_BITS[0]

WORD_BITS = 30  # of the largest prime that the fast back end's kernels take
# A level's fewest bits. Only the middle ring is worth giving up much precision for.
_FAST_LEVEL_BITS = {2**13: 28, 2**14: 24, 2**15: 30}
_FAST_RESULT_BITS = 16  # that the two first primes have beyond the scale


@dataclass(frozen=True)
class Parameters:
    """The primes that hold the result, one for each level, and one for key switching."""

    ring_degree: int
    prime_bits: tuple[int, ...]
    # Only for the fast back end, whose scale is not that of its primes:
    free_scale_bits: int | None = None
    product_depths: tuple[int, ...] = ()

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Parameters":
        later = (tree.get("free_scale_bits"), tuple(tree.get("product_depths", ())))
        return cls(tree["ring_degree"], tuple(tree["prime_bits"]), *later)

    def to_tree(self) -> dict[str, Any]:
        """SEAL's are written as in format 1, since fingerprints are made from this."""
        keys = ("ring_degree", "prime_bits") if self.backend == "seal" else vars(self)
        return {key: getattr(self, key) for key in keys}

    @property
    def backend(self) -> BackendName:
        return "seal" if self.free_scale_bits is None else "fast"

    @property
    def result_primes(self) -> int:
        return BACKENDS[self.backend].result_primes

    @property
    def depth(self) -> int:
        return len(self.prime_bits) - self.result_primes - 1

    @property
    def scale_bits(self) -> int:
        """Of the result."""
        return self.free_scale_bits or (self.prime_bits[1] if self.depth else _SEAL_LEVEL_BITS[1])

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
            is_free = self.backend == "fast" and len(primes) - count not in self.product_depths
            tied = math.sqrt(scales[count - 1] * primes[count - 1])
            scales[count] = 2.0**self.scale_bits if is_free else tied
        return scales


class Backend(NamedTuple):
    """What the compiler asks of whatever will run its plan."""

    result_primes: int
    hoists: bool  # whether several rotations of one ciphertext share most of their work
    tolerated_detour: float  # the share of time that is given up to save a rotation key
    fewest_bits: Callable[[int, int], int]  # of modulus, for a ring and a depth
    in_ring: Callable[[int, int, tuple[int, ...]], Parameters]  # and the depths that have products

    def ring_for(self, depth: int) -> int:
        """The smallest with room for `depth`, or the largest if none has."""
        rooms = MODULUS_BITS.items()
        fitting = (ring for ring, bits in rooms if self.fewest_bits(ring, depth) <= bits)
        return next(fitting, max(MODULUS_BITS))

    def parameters_for(self, steps: Sequence[Step]) -> Parameters:
        """The smallest ring, and then the most precision that it allows."""
        depth, products = steps[-1].depth, {x.depth for x in steps if isinstance(x, Product)}
        return self.in_ring(self.ring_for(depth), depth, tuple(sorted(products)))


def _seal_in_ring(ring_degree: int, depth: int, product_depths: tuple[int, ...]) -> Parameters:
    budget = MODULUS_BITS[ring_degree]
    scale = min(_SEAL_LEVEL_BITS[1], (budget - 2 * _SEAL_END_BITS[0]) // max(depth, 1))
    ends = min(_SEAL_END_BITS[1], (budget - depth * scale) // 2)
    return Parameters(ring_degree, (ends, *[scale] * depth, ends))


def _fast_with(bits: int, ring_degree: int, depth: int, products: tuple[int, ...]) -> Parameters:
    # A scale above the primes costs the weights bits, and takes as many off the noise of rotating,
    # which is the larger. That noise grows as the primes near the last one in size.
    scale = bits + max(3, bits - 24)
    result_bits = scale + _FAST_RESULT_BITS
    first = (result_bits // 2, result_bits - result_bits // 2)
    return Parameters(ring_degree, (*first, *[bits] * depth, WORD_BITS), scale, products)


def _fast_in_ring(ring_degree: int, depth: int, product_depths: tuple[int, ...]) -> Parameters:
    options = (_fast_with(x, ring_degree, depth, product_depths) for x in range(WORD_BITS, 0, -1))
    return next(each for each in options if sum(each.prime_bits) <= MODULUS_BITS[ring_degree])


def _fast_fewest_bits(ring_degree: int, depth: int) -> int:
    return sum(_fast_with(_FAST_LEVEL_BITS[ring_degree], ring_degree, depth, ()).prime_bits)


def _seal_fewest_bits(ring_degree: int, depth: int) -> int:
    return 2 * _SEAL_END_BITS[0] + depth * _SEAL_LEVEL_BITS[0]


# A stored program's rotations are worked out again from `hoists`, so a back end's never changes.
BACKENDS: dict[BackendName, Backend] = {
    "fast": Backend(
        result_primes=2,
        hoists=True,
        tolerated_detour=0.008,
        fewest_bits=_fast_fewest_bits,
        in_ring=_fast_in_ring,
    ),
    "seal": Backend(
        result_primes=1,
        hoists=False,
        tolerated_detour=0.015,
        fewest_bits=_seal_fewest_bits,
        in_ring=_seal_in_ring,
    ),
}
