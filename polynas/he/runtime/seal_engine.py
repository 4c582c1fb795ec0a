"""SEAL's own evaluator. It takes any parameters, and the fast engine is tested against it."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from polynas.he.compiler.maps import Floats
from polynas.he.runtime import wire
from polynas.he.runtime.engine import Babies, Ciphertext, Key, Sums
from polynas.he.runtime.plaintexts import Plaintexts, imaginary_units
from polynas.he.runtime.seal import Scheme, Slots, serialised


class SealEngine:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self._evaluator = scheme.seal.Evaluator(scheme.context)
        units = imaginary_units(scheme.slots)
        self._imaginary = functools.cache(lambda primes: scheme.encode(units, primes, 1.0))

    def key(self, blob: bytes, step: int | None, primes: int, name: str) -> Key:
        reader = wire.Reader(self.scheme, blob, wire.key_bytes(self.scheme), name)
        reader.key(step)
        kind = "RelinKeys" if step is None else "GaloisKeys"
        return self.scheme.load(kind, reader.uncompressed())

    def key_bytes(self, primes: int) -> int:
        return wire.key_bytes(self.scheme)

    def loaded(self, blob: bytes, name: str) -> Ciphertext:
        most = wire.ciphertext_bytes(self.scheme, self.scheme.top)
        (reader := wire.Reader(self.scheme, blob, most, name)).fresh_ciphertext()
        return self.scheme.load("Ciphertext", reader.uncompressed())

    def saved(self, x: Ciphertext) -> bytes:
        return serialised(x)

    def lowered(self, x: Ciphertext, primes: int) -> Ciphertext:
        if x.coeff_modulus_size() == primes:
            return x
        x = self._result_of("mod_switch_to", x, self.scheme.level_ids[primes])
        x.scale = self.scheme.scales[primes]
        return x

    def rotated(self, x: Ciphertext, steps: Sequence[tuple[int, Key]]) -> list[Ciphertext]:
        element = self.scheme.galois_element
        return [self._result_of("apply_galois", x, element(step), key) for step, key in steps]

    def paired(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        unit = self._imaginary(y.coeff_modulus_size())
        return self.sum(x, self._result_of("multiply_plain", y, unit))

    def sum(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        return self._result_of("add", x, y)

    def shifted(self, x: Ciphertext, values: Floats) -> Ciphertext:
        return self._result_of("add_plain", x, self.scheme.encode(values, x.coeff_modulus_size()))

    def product(self, x: Ciphertext, y: Ciphertext, key: Key) -> Ciphertext:
        self._evaluator.relinearize_inplace(result := self._result_of("multiply", x, y), key)
        return result

    def weighted(self, plaintexts: Plaintexts, babies: Babies, tick: Callable[[int], None]) -> Sums:
        """Plaintexts are made when needed and never kept, since SEAL's would fill gigabytes."""
        groups = itertools.groupby(plaintexts.rows, lambda row: (row.output, row.giant))
        rows_of = {place: list(rows) for place, rows in groups}

        def total_of(output: int, giant: int) -> Ciphertext | None:
            total = None
            for row in rows_of.get((output, giant), ()):
                product = self._times(babies[row.input][row.baby], plaintexts.values(row))
                if total is not None:
                    self._evaluator.add_inplace(product, total)
                total = product
                tick(1)
            return total

        return total_of

    def nothing_like(self, x: Ciphertext) -> Ciphertext:
        return self._times(x, np.zeros(1))

    def rescaled(self, x: Ciphertext) -> Ciphertext:
        x = self._result_of("rescale_to_next", x)
        x.scale = self.scheme.scales[x.coeff_modulus_size()]  # equal but for rounding
        return x

    def _times(self, x: Ciphertext, values: Slots) -> Ciphertext:
        primes = x.coeff_modulus_size()
        plain = self.scheme.encode(values, primes, self.scheme.weight_scale(primes))
        return self._result_of("multiply_plain", x, plain)

    def _result_of(self, operation: str, *arguments: object) -> Ciphertext:
        getattr(self._evaluator, operation)(*arguments, result := self.scheme.seal.Ciphertext())
        return result
