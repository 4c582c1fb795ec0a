"""Chooses the ring and the primes. Every choice is within 128-bit security."""

from dataclasses import dataclass

# The most modulus bits for each ring, from the Homomorphic Encryption Standard. SEAL checks too.
MODULUS_BITS = {2**13: 218, 2**14: 438, 2**15: 881}

# Each level's prime is as large as the scale, which sets the precision.
_SCALE_BITS = (30, 45)
# The first prime holds the result, and the last serves key switching. Both have to be larger.
_END_BITS = (48, 60)

MAX_DEPTH = (max(MODULUS_BITS.values()) - 2 * _END_BITS[0]) // _SCALE_BITS[0]


@dataclass(frozen=True)
class Parameters:
    ring_degree: int
    prime_bits: tuple[int, ...]

    @classmethod
    def choose(cls, depth: int) -> "Parameters":
        """The smallest ring with room for `depth`, and then the most precision that it allows."""
        return cls.in_ring(ring_for(depth), depth)

    @classmethod
    def in_ring(cls, ring_degree: int, depth: int) -> "Parameters":
        budget = MODULUS_BITS[ring_degree]
        scale = min(_SCALE_BITS[1], (budget - 2 * _END_BITS[0]) // max(depth, 1))
        ends = min(_END_BITS[1], (budget - depth * scale) // 2)
        return cls(ring_degree, (ends, *[scale] * depth, ends))

    @property
    def depth(self) -> int:
        return len(self.prime_bits) - 2

    @property
    def scale_bits(self) -> int:
        return self.prime_bits[1] if self.depth else _SCALE_BITS[1]

    @property
    def largest_result(self) -> float:
        """A quarter of what the last level can hold. Noise from an overflow is larger."""
        return float(2 ** (self.prime_bits[0] - self.scale_bits - 3))


def ring_for(depth: int) -> int:
    """The largest ring, if none is large enough."""
    needed = 2 * _END_BITS[0] + depth * _SCALE_BITS[0]
    return next((ring for ring, bits in MODULUS_BITS.items() if bits >= needed), max(MODULUS_BITS))
