"""SEAL's serialised ciphertexts and keys, checked field by field, and as arrays of residues.

A server's input comes from strangers. The parameters fix every byte of it but the residues and the
seeds, so nothing reaches SEAL or a kernel that does not have exactly that form.
"""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polynas.errors import InputError
from polynas.he.runtime.seal import Scheme, required

_HEADER = struct.Struct("<HBBBBHQ")  # magic, its size, version, compression, padding, whole size
_MAGIC = 0xA15E
_UNCOMPRESSED, _ZSTANDARD = 0, 2
_CIPHERTEXT = struct.Struct("<4Q?3QdQ")  # level, transformed, halves, degree, primes, scale, 1
_SEED_BYTES, _BLAKE2XB = 64, 1
_FRAMING_BYTES = 256  # more than a ciphertext has beside its residues


class Halves(NamedTuple):
    """A ciphertext, or a digit of a key. Residues are primes × ring degree."""

    first: NDArray[np.uint64]
    second: NDArray[np.uint64] | bytes  # or the seed that it comes from


def ciphertext_bytes(scheme: Scheme, primes: int) -> int:
    """The most that one takes, and a key as many times that as it has digits."""
    return 2 * primes * 2 * scheme.slots * 8 + _FRAMING_BYTES


def key_bytes(scheme: Scheme) -> int:
    return scheme.top * ciphertext_bytes(scheme, scheme.top + 1) + 2 * scheme.slots * 8


class Reader:
    """Each method refuses all but what it expects. `name` is what messages call the data."""

    def __init__(self, scheme: Scheme, blob: bytes, most_bytes: int, name: str) -> None:
        self._scheme, self._name = scheme, name
        self._data, self._at = memoryview(blob), 0
        compression, size = self._header(_UNCOMPRESSED, _ZSTANDARD)
        self._require(size == len(blob), "its length is wrong")
        self._data, self._at = self._data[_HEADER.size :], 0
        if compression == _ZSTANDARD:
            zstandard = required("zstandard")
            try:
                stream = zstandard.ZstdDecompressor().stream_reader(self._data)
                self._data = memoryview(stream.read(most_bytes + 1))
            except zstandard.ZstdError:
                self._require(False, "it cannot be decompressed")
        self._require(len(self._data) <= most_bytes, "it is too large")

    def uncompressed(self) -> bytes:
        """What was checked, for SEAL to load."""
        return _framed(self._data, self._scheme.version)

    def fresh_ciphertext(self) -> Halves:
        top = self._scheme.top
        residues = self._ciphertext(top, self._scheme.level_ids[top], self._scheme.scales[top])
        self._require(self._at == len(self._data), "its length is wrong")
        return residues

    def key(self, step: int | None) -> list[Halves]:
        """The digits of a rotation's key, or with None those of the key that relinearises."""
        scheme, digits = self._scheme, []
        level = scheme.context.key_parms_id()
        places = 1 if step is None else 2 * scheme.slots
        place = 0 if step is None else scheme.galois_element(step) // 2
        self._expect(struct.pack("<5Q", *level, places), "it is for other parameters")
        self._expect(bytes(8 * place) + struct.pack("<Q", scheme.top), "it is another key")
        for _ in range(scheme.top):
            end = self._at + self._header(_UNCOMPRESSED)[1]
            digits.append(self._ciphertext(scheme.top + 1, level, 1.0))
            self._require(self._at == end, "its length is wrong")
        self._expect(bytes(8 * (places - place - 1)), "it is another key")
        self._require(self._at == len(self._data), "its length is wrong")
        return digits

    def _ciphertext(self, primes: int, level: list[int], scale: float) -> Halves:
        degree = 2 * self._scheme.slots
        fields = _CIPHERTEXT.pack(*level, True, 2, degree, primes, scale, 1)
        self._expect(fields, "it is not fresh, or is for other parameters")
        _, size = self._header(_UNCOMPRESSED)
        count = int.from_bytes(self._take(8), "little")
        is_whole = count in (primes * degree, 2 * primes * degree)
        self._require(is_whole and size == _HEADER.size + 8 + 8 * count, "its length is wrong")
        residues = np.frombuffer(self._take(8 * count), "<u8").reshape(-1, primes, degree)
        limits = np.array(self._scheme.primes[:primes], np.uint64)
        self._require(bool((residues.max(axis=2) < limits).all()), "a residue is out of range")
        if len(residues) == 2:
            self._require(bool(residues[1].any()), "it is not encrypted")
            return Halves(*residues)
        is_seed = self._header(_UNCOMPRESSED)[1] == _HEADER.size + 1 + _SEED_BYTES
        self._require(is_seed and self._take(1)[0] == _BLAKE2XB, "its seed is damaged")
        return Halves(residues[0], bytes(self._take(_SEED_BYTES)))

    def _header(self, *compressions: int) -> tuple[int, int]:
        magic, own_size, major, _, compression, _, size = _HEADER.unpack(self._take(_HEADER.size))
        is_seal = (magic, own_size, major) == (_MAGIC, _HEADER.size, self._scheme.version[0])
        self._require(is_seal and compression in compressions, "it is not in SEAL's format")
        return compression, size

    def _take(self, count: int) -> memoryview:
        self._require(self._at + count <= len(self._data), "it is cut short")
        self._at += count
        return self._data[self._at - count : self._at]

    def _expect(self, wanted: bytes, problem: str) -> None:
        self._require(bytes(self._take(len(wanted))) == wanted, problem)

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise InputError(f"{self._name} is refused: {problem}.")


def written(scheme: Scheme, residues: NDArray[np.uint32]) -> bytes:
    """A ciphertext as SEAL reads it."""
    halves, primes, degree = residues.shape
    level, scale = scheme.level_ids[primes], scheme.scales[primes]
    array = struct.pack("<Q", residues.size) + residues.astype("<u8").tobytes()
    fields = _CIPHERTEXT.pack(*level, True, halves, degree, primes, scale, 1)
    return _framed(fields + _framed(array, scheme.version), scheme.version)


def _framed(body: bytes | memoryview, version: tuple[int, ...]) -> bytes:
    size = _HEADER.size + len(body)
    return _HEADER.pack(_MAGIC, _HEADER.size, *version, _UNCOMPRESSED, 0, size) + body
