"""The operations on ciphertexts that a server needs. They are what calibration times."""

import functools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from polynas.he.compiler.maps import Floats
from polynas.he.compiler.plan import Kind, Operation
from polynas.he.compiler.rotations import CONJUGATE, key_for
from polynas.he.runtime.seal import Ciphertext, Scheme, Slots


class Arithmetic:
    def __init__(
        self, scheme: Scheme, relinearisation_key: bytes, galois_keys: Iterable[tuple[int, bytes]]
    ) -> None:
        self.scheme = scheme
        self.done = Counter[Operation]()
        self._evaluator = scheme.seal.Evaluator(scheme.context)
        self._relinearisation_key = scheme.load("RelinKeys", relinearisation_key)
        self._galois_keys = {step: scheme.load("GaloisKeys", key) for step, key in galois_keys}
        # These are the slots of the monomial X^(N/2), which is exact and so needs no scale.
        self._units = units = np.resize([1j, -1j], scheme.slots)
        self._imaginary = functools.cache(lambda primes: scheme.encode(units, primes, 1.0))

    def lowered(self, x: Ciphertext, primes: int) -> Ciphertext:
        """With fewer primes, and relabelled with their scale. The caller makes up for that."""
        if x.coeff_modulus_size() == primes:
            return x
        result = self._blank()
        self._evaluator.mod_switch_to(x, self.scheme.level_ids[primes], result)
        result.scale = self.scheme.scales[primes]
        return result

    def rotated(self, x: Ciphertext, step: int) -> Ciphertext:
        key = key_for(step, self._galois_keys) or CONJUGATE
        element = self.scheme.galois_element(key)
        for _ in range(step // key if step else 1):
            self._count("rotate", x)
            self._evaluator.apply_galois(x, element, self._galois_keys[key], x := self._blank())
        return x

    def paired(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        """x ± iy, at no level."""
        self._count("pair", x)
        result = self._blank()
        self._evaluator.multiply_plain(y, self._imaginary(y.coeff_modulus_size()), result)
        return self.accumulated(result, x)

    def for_pair(self, first: Floats, second: Floats, rotation: int) -> Slots:
        """Times a rotation of `paired(x, y)`, this has the real part first·x + second·y."""
        return np.asarray(first + second * (self._units if rotation % 2 else -self._units))

    def add_product(self, total: Ciphertext | None, x: Ciphertext, values: Slots) -> Ciphertext:
        """total + x · values, written to `total`."""
        self._count("plaintext", x)
        plain, product = self.scheme.encode(values, x.coeff_modulus_size()), self._blank()
        self._evaluator.multiply_plain(x, plain, product)
        return self.accumulated(total, product)

    def accumulated(self, total: Ciphertext | None, x: Ciphertext) -> Ciphertext:
        """total + x, written to `total`."""
        if total is None:
            return x
        self._evaluator.add_inplace(total, x)
        return total

    def sum(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        self._evaluator.add(x, y, result := self._blank())
        return result

    def shifted(self, x: Ciphertext, values: Floats) -> Ciphertext:
        plain = self.scheme.encode(values, x.coeff_modulus_size())
        self._evaluator.add_plain(x, plain, result := self._blank())
        return result

    def product(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        self._count("multiply", x)
        self._evaluator.multiply(x, y, result := self._blank())
        self._evaluator.relinearize_inplace(result, self._relinearisation_key)
        return result

    def rescaled(self, x: Ciphertext) -> Ciphertext:
        self._count("rescale", x)
        self._evaluator.rescale_to_next(x, result := self._blank())
        result.scale = self.scheme.scales[result.coeff_modulus_size()]  # equal but for rounding
        return result

    def _blank(self) -> Ciphertext:
        return self.scheme.seal.Ciphertext()

    def _count(self, kind: Kind, x: Ciphertext) -> None:
        self.done[Operation(kind, x.coeff_modulus_size())] += 1
