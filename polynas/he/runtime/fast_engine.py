"""The server's arithmetic on 32-bit vectors, with the plaintexts encoded once.

It sees only public data. SEAL makes the keys and ciphertexts.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from polynas.he.compiler.circuit import Step
from polynas.he.compiler.maps import Floats
from polynas.he.runtime import wire
from polynas.he.runtime.engine import Babies, Sums
from polynas.he.runtime.plaintexts import Plaintexts, Row, imaginary_units
from polynas.he.runtime.ring import Encoder, Ring, Words, copied, expanded, words
from polynas.he.runtime.seal import Scheme

ROWS_AT_ONCE = 16  # of plaintexts that are being encoded


class FastEngine:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self.ring = Ring(2 * scheme.slots, scheme.primes)
        self._encoder = Encoder(self.ring.degree)
        monomial = self._encoder.coefficients(imaginary_units(scheme.slots), 1)
        self._imaginary = self.ring.polynomial(monomial, scheme.top)
        self._kept: dict[Step, Words] = {}

    @property
    def kept_bytes(self) -> int:
        return sum(each.nbytes for each in self._kept.values())

    def limb_bytes(self, count: int) -> int:
        return 4 * self.ring.degree * count

    def keep(self, plaintexts: Plaintexts, most_bytes: int) -> None:
        """Encode as many as fit beside those kept so far. The rest are encoded for each input."""
        fitting = max(most_bytes - self.kept_bytes, 0) // self.limb_bytes(plaintexts.primes)
        if rows := plaintexts.rows[:fitting]:
            with suppress(MemoryError):
                self._kept[plaintexts.step] = self._encoded(plaintexts, rows)

    @contextmanager
    def keeping(self, plaintexts: Plaintexts, most_bytes: int) -> Iterator[None]:
        """For a while, unless they are kept anyway."""
        if is_new := plaintexts.step not in self._kept:
            self.keep(plaintexts, most_bytes)
        try:
            yield
        finally:
            if is_new:
                self._kept.pop(plaintexts.step, None)

    def key(self, blob: bytes, step: int | None, primes: int, name: str) -> Words:
        digits = wire.Reader(self.scheme, blob, wire.key_bytes(self.scheme), name).key(step)
        # Rotated back, a key works on a ciphertext that is rotated afterwards. So all the rotations
        # of one share its transformed digits (Halevi and Shoup, CRYPTO 2018).
        element = 1 if step is None else self.scheme.galois_element(step)
        back = pow(element, -1, 2 * self.ring.degree)
        wholes = map(self._whole, digits)
        return self.ring.key((self.ring.substituted(each, back) for each in wholes), primes)

    def key_bytes(self, primes: int) -> int:
        return self.limb_bytes(2 * primes * (primes + 1))

    def loaded(self, blob: bytes, name: str) -> Words:
        most = wire.ciphertext_bytes(self.scheme, self.scheme.top)
        halves = wire.Reader(self.scheme, blob, most, name).fresh_ciphertext()
        return self._whole(halves)

    def saved(self, x: Words) -> bytes:
        return wire.written(self.scheme, x)

    def lowered(self, x: Words, primes: int) -> Words:
        return x if x.shape[1] == primes else copied(x[:, :primes])

    def rotated(self, x: Words, steps: Sequence[tuple[int, Words]]) -> list[Words]:
        results = self.ring.switched(x[1], [key for _, key in steps], x[0], None)
        elements = (self.scheme.galois_element(step) for step, _ in steps)
        return list(map(self.ring.substituted, results, elements))

    def paired(self, x: Words, y: Words) -> Words:
        return self.ring.product(y, self._imaginary[: y.shape[1]], x)

    def sum(self, x: Words, y: Words) -> Words:
        return self.ring.sum(x, y)

    def shifted(self, x: Words, values: Floats) -> Words:
        coefficients = self._encoder.coefficients(values, self.scheme.scales[x.shape[1]])
        result = copied(x)
        result[0] = self.ring.sum(x[0], self.ring.polynomial(coefficients, x.shape[1]))
        return result

    def product(self, x: Words, y: Words, key: Words) -> Words:
        (constant, one), (other, square) = (self.ring.product(x, half) for half in y)
        return self.ring.switched(square, [key], constant, self.ring.sum(one, other))[0]

    def weighted(self, plaintexts: Plaintexts, babies: Babies, tick: Callable[[int], None]) -> Sums:
        shape = (2, plaintexts.primes, self.ring.degree)
        places = dict.fromkeys((row.output, row.giant) for row in plaintexts.rows)
        sums = {place: copied(np.broadcast_to(np.uint32(0), shape)) for place in places}

        def add(rows: Sequence[Row], weights: Words) -> None:
            inputs = [babies[row.input][row.baby] for row in rows]
            self.ring.add_weighted(weights, inputs, [sums[x.output, x.giant] for x in rows])
            tick(len(rows))

        done = 0
        if (kept := self._kept.get(plaintexts.step)) is not None:
            add(plaintexts.rows[: (done := kept.shape[2])], kept)
        for start in range(done, len(plaintexts.rows), ROWS_AT_ONCE):
            rows = plaintexts.rows[start : start + ROWS_AT_ONCE]
            add(rows, self._encoded(plaintexts, rows))
        return lambda output, giant: sums.pop((output, giant), None)

    def nothing_like(self, x: Words) -> Words:
        return copied(np.zeros_like(x))

    def rescaled(self, x: Words) -> Words:
        return self.ring.rescaled(x)

    def _whole(self, halves: wire.Halves) -> Words:
        first, second = halves
        if isinstance(second, bytes):
            second = expanded(second, self.ring.degree, self.scheme.primes[: len(first)])
        whole = words(2, *first.shape)
        whole[0], whole[1] = first, second
        return whole

    def _encoded(self, plaintexts: Plaintexts, rows: Sequence[Row]) -> Words:
        weights = self.ring.blank_weights(len(rows), plaintexts.primes)
        scale = self.scheme.weight_scale(plaintexts.primes)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            values = map(plaintexts.values, rows[start : start + ROWS_AT_ONCE])
            coefficients = np.stack([self._encoder.coefficients(each, scale) for each in values])
            self.ring.write_weights(coefficients, weights, start)
        return weights
