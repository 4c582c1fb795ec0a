"""Polynomials modulo small primes, on the kernels in cpp/. Their shapes are checked here."""

import ctypes
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polynas import native
from polynas.he.compiler.maps import Integers
from polynas.he.compiler.parameters import WORD_BITS

# A polynomial is primes × degree, transformed as SEAL has it. A ciphertext is two of them.
Words: TypeAlias = NDArray[np.uint32]

LINE = 16  # words, by which plaintexts and a key's halves take turns in memory
SEED_BYTES = 64

_LEAST_DEGREE, _STRETCH = 256, 512
_LARGEST_COEFFICIENT = 2**62


@functools.cache
def library() -> ctypes.CDLL | None:
    return native.built(Path(__file__).with_name("cpp"), native.FLAGS, "Encrypted inference")


def words(*shape: int) -> Words:
    """Uninitialised, and starting on a cache line."""
    spare = np.empty((count := math.prod(shape)) + LINE, np.uint32)
    start = -spare.ctypes.data % (4 * LINE) // 4
    return spare[start : start + count].reshape(shape)


def copied(values: NDArray[Any]) -> Words:
    (result := words(*values.shape))[...] = values
    return result


def expanded(seed: bytes, degree: int, primes: Sequence[int]) -> NDArray[np.uint64]:
    """The uniform polynomial that SEAL makes of a seed."""
    assert len(seed) == SEED_BYTES and degree % _STRETCH == 0
    moduli, result = np.array(primes, np.uint64), np.empty((len(primes), degree), np.uint64)
    _run("expand", np.frombuffer(seed, np.uint64).copy(), degree, len(moduli), moduli, result)
    return result


class Ring:
    """The last of `primes` serves key switching."""

    def __init__(self, degree: int, primes: Sequence[int], threads: int = 1) -> None:
        assert degree >= _LEAST_DEGREE and degree.bit_count() == 1
        assert all(each < 2**WORD_BITS and each % (2 * degree) == 1 for each in primes)
        self.degree, self.primes, self.threads = degree, np.array(primes, np.uint32), threads
        self._reversal = _bit_reversal(degree)
        self._tables = copied(np.array([self._tables_of(each) for each in primes]))
        self._orders: dict[int, Words] = {}

    def sum(self, x: Words, y: Words) -> Words:
        assert x.shape == y.shape
        limbs = self._limbs(x)
        return self._call("add", limbs, x.size // self.degree, x, y, words(*x.shape))

    def product(self, x: Words, polynomial: Words, addend: Words | None = None) -> Words:
        """Each half of the ciphertext `x` times `polynomial`, plus that of `addend`."""
        assert x.shape == (2, *polynomial.shape) and (addend is None or addend.shape == x.shape)
        return self._call("multiply", self._limbs(x), x, polynomial, addend, words(*x.shape))

    def substituted(self, x: Words, element: int) -> Words:
        """With X to the odd power `element` in the place of X."""
        if element not in self._orders:
            exponents = (2 * self._reversal + 1) * element % (2 * self.degree)
            self._orders[element] = copied(self._reversal[exponents // 2])
        rows = x.size // self.degree
        return self._call("permute", rows, self._orders[element], x, words(*x.shape))

    def rescaled(self, x: Words) -> Words:
        limbs = self._limbs(x)
        assert x.shape[:-2] == (2,) and limbs > 1
        return self._call("rescale", limbs, x, words(2, limbs - 1, self.degree))

    def key(self, digits: Iterable[Words], limbs: int) -> Words:
        """SEAL's key, cut to what up to `limbs` primes need, and in the kernel's order."""
        key = words(limbs + 1, limbs, self.degree // LINE, 2, LINE)
        for number, halves in zip(range(limbs), itertools.islice(digits, limbs), strict=True):
            for place, half in enumerate(halves):
                lines = half.reshape(len(self.primes), -1, LINE)
                key[:-1, number, :, place], key[-1, number, :, place] = lines[:limbs], lines[-1]
        return key

    def switched(
        self, polynomial: Words, keys: Sequence[Words], first: Words, second: Words | None
    ) -> list[Words]:
        """The ciphertext (`first`, `second`), plus `polynomial` switched from each key's secret."""
        limbs, key_limbs = self._limbs(polynomial), np.array([len(x) - 1 for x in keys], np.int64)
        for key, own in zip(keys, key_limbs, strict=True):
            assert key.shape == (own + 1, own, self.degree // LINE, 2, LINE)
            assert limbs <= own < len(self.primes)
        assert polynomial.ndim == 2 and first.shape == polynomial.shape
        assert second is None or second.shape == first.shape
        given = (polynomial, len(keys), key_limbs, _addresses(keys), first, second)
        out = words(len(keys), 2, limbs, self.degree)
        return list(self._call("switch_key", limbs, *given, out))

    def polynomial(self, coefficients: Integers, limbs: int) -> Words:
        result = words(limbs, self.degree)
        self._encode(coefficients[None], result.reshape(limbs, -1, 1, LINE), 0, is_weight=False)
        return result

    def blank_weights(self, count: int, limbs: int) -> Words:
        """Room for that many polynomials, in the form that `add_weighted` reads."""
        return words(limbs, self.degree // LINE, count, LINE)

    def write_weights(self, coefficients: Integers, weights: Words, first: int) -> None:
        self._encode(coefficients, weights, first, is_weight=True)

    def add_weighted(self, weights: Words, inputs: Sequence[Words], sums: Sequence[Words]) -> None:
        """sums[k] += weights[k] × inputs[k], in place. Uses of one sum should be neighbours."""
        limbs, shapes = len(weights), {each.shape for each in (*inputs, *sums)}
        assert weights.shape == (limbs, self.degree // LINE, len(inputs), LINE)
        assert shapes == {(2, self._limbs(sums[0]), self.degree)} == {(2, limbs, self.degree)}
        distinct = {id(each): each for each in inputs}
        places = {identity: place for place, identity in enumerate(distinct)}
        which = np.array([places[id(each)] for each in inputs], np.int64)
        runs = [list(run) for _, run in itertools.groupby(sums, id)]
        starts = np.cumsum([0, *map(len, runs)], dtype=np.int64)
        assert starts[-1] == len(inputs)
        read, written = _addresses(list(distinct.values())), _addresses([x[0] for x in runs])
        given = (len(read), read, which, len(runs), starts, written)
        self._call("add_weighted", limbs, weights, *given)

    def _encode(self, coefficients: Integers, out: Words, first: int, *, is_weight: bool) -> None:
        (count, degree), (limbs, lines, room, _) = coefficients.shape, out.shape
        assert degree == self.degree == lines * LINE and 0 <= first <= room - count
        assert limbs <= len(self.primes) and coefficients.dtype == np.int64
        assert (
            -_LARGEST_COEFFICIENT < coefficients.min() <= coefficients.max() < _LARGEST_COEFFICIENT
        )
        self._call("encode", limbs, count, coefficients, int(is_weight), first, room, out)

    def _limbs(self, x: Words) -> int:
        assert x.shape[-1] == self.degree and 0 < x.shape[-2] <= len(self.primes)
        return int(x.shape[-2])

    def _call(self, name: str, *arguments: Any) -> Words:
        """Return the last argument, where kernels write."""
        tables = _addresses([self.primes, self._tables])
        _run(name, np.array([self.degree, len(self.primes), self.threads, *tables]), *arguments)
        result: Words = arguments[-1]
        return result

    def _tables_of(self, prime: int) -> list[Integers]:
        """SEAL transforms with the least primitive root, and so its keys need that one."""
        order = 2 * self.degree
        roots = (pow(each, (prime - 1) // order, prime) for each in itertools.count(2))
        some = next(each for each in roots if pow(each, self.degree, prime) == prime - 1)
        powers = _powers(int(_powers(some, order, prime)[1::2].min()), order, prime)
        forward, back = powers[self._reversal], powers[-self._reversal]
        return [forward, (forward << 32) // prime, back, (back << 32) // prime]


def _run(name: str, *arguments: NDArray[Any] | int | None) -> None:
    getattr(library(), name)(*(ctypes.c_int64(_as_number(each)) for each in arguments))


def _as_number(value: NDArray[Any] | int | None) -> int:
    if not isinstance(value, np.ndarray):
        return value or 0
    assert value.flags.c_contiguous and value.dtype in (np.uint32, np.int64, np.uint64)
    return int(value.ctypes.data)


def _addresses(arrays: Sequence[Words]) -> Integers:
    return np.array([_as_number(each) for each in arrays], np.int64)


def _powers(base: int, count: int, prime: int) -> Integers:
    powers = np.ones(count, np.int64)
    for known in (2**bit for bit in range(count.bit_length() - 1)):
        powers[known : 2 * known] = powers[:known] * pow(base, known, prime) % prime
    return powers


def _bit_reversal(count: int) -> Integers:
    return np.arange(count).reshape((2,) * (count.bit_length() - 1)).T.ravel()


class Encoder:
    """From slots to coefficients, as SEAL's encoder does it: slot j is the value at ζ^(3^j)."""

    def __init__(self, degree: int) -> None:
        exponents = _powers(3, degree // 2, 2 * degree)
        # Half of those are 3 modulo 4. Their conjugates are 1, like the rest, and then a transform
        # of half the size gives coefficient k as a real part, and k + degree / 2 as the imaginary.
        self._is_mirrored = exponents % 4 == 3
        self._order = np.argsort(np.where(self._is_mirrored, 2 * degree - exponents, exponents))
        self._twist = np.exp(-1j * np.pi * np.arange(degree // 2) / degree)

    def coefficients(self, slots: NDArray[np.inexact], scale: float) -> Integers:
        """For each row of `slots`."""
        values = np.where(self._is_mirrored, slots.conj(), slots).take(self._order, axis=-1)
        halves = np.fft.fft(values, norm="forward") * (scale * self._twist)
        rounded: Integers = np.rint(np.concatenate([halves.real, halves.imag], -1)).astype(np.int64)
        return rounded
