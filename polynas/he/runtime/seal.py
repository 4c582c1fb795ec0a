"""SEAL's context, encoder, secret key and serialisation, behind plain Python."""

import importlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polynas.errors import InputError
from polynas.he.compiler.maps import Floats
from polynas.he.compiler.parameters import Parameters
from polynas.he.compiler.rotations import CONJUGATE

Ciphertext: TypeAlias = Any
Slots: TypeAlias = NDArray[np.inexact]


def require_seal() -> Any:
    return required("tenseal.sealapi")


def required(module: str) -> Any:
    """One that comes with the `he` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"encryption needs {package}: pip install {package}.") from None


class Scheme:
    """Parameters that SEAL has found secure, with its primes and its encoder."""

    def __init__(self, parameters: Parameters) -> None:
        self.seal = seal = require_seal()
        self.parameters = parameters
        self.slots = parameters.ring_degree // 2
        primes = seal.CoeffModulus.Create(parameters.ring_degree, list(parameters.prime_bits))
        settings = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
        settings.set_poly_modulus_degree(parameters.ring_degree)
        settings.set_coeff_modulus(primes)
        self.context = seal.SEALContext(settings, True, seal.SEC_LEVEL_TYPE.TC128)
        if not self.context.parameters_set():
            raise InputError(
                f"SEAL refuses the parameters: {self.context.parameters_error_message()}."
            )
        self._encoder = seal.CKKSEncoder(self.context)
        self.version = tuple(serialised(settings)[3:5])  # as its headers have it
        self.top = len(primes) - 1
        self.level_ids, level = {}, self.context.first_context_data()
        for count in range(self.top, 0, -1):
            self.level_ids[count], level = level.parms_id(), level.next_context_data()
        self.primes: list[int] = [each.value() for each in primes]
        self.scales = parameters.scales(self.primes)

    def weight_scale(self, primes: int) -> float:
        """Of a plaintext, if its product with a ciphertext is to have the next level's scale."""
        return self.scales[primes - 1] * self.primes[primes - 1] / self.scales[primes]

    def galois_element(self, step: int) -> int:
        return (
            4 * self.slots - 1 if step == CONJUGATE else pow(3, step % self.slots, 4 * self.slots)
        )

    def encode(self, values: Slots, primes: int, scale: float | None = None) -> Any:
        plain, level = self.seal.Plaintext(), self.level_ids[primes]
        scale = scale or self.scales[primes]
        self._encoder.encode(values.tolist(), level, scale, plain)
        if plain.is_zero():  # SEAL refuses to multiply by it, and this is only a rounding away
            self._encoder.encode(1 / scale, level, scale, plain)
        return plain

    def decode(self, plain: Any) -> Floats:
        return np.array(self._encoder.decode_double(plain))

    def load(self, kind: str, data: bytes) -> Any:
        loaded = getattr(self.seal, kind)()
        with _private_file() as file:
            file.write_bytes(data)
            try:
                loaded.load(self.context, str(file))
            except (RuntimeError, ValueError) as error:
                raise InputError(f"SEAL cannot read the {kind}: {error}.") from None
        return loaded


class Secret:
    """A secret key, new unless given. What it makes is in SEAL's seeded form, half the size."""

    def __init__(self, scheme: Scheme, saved: bytes | None = None) -> None:
        seal, self._scheme = scheme.seal, scheme
        given = () if saved is None else (scheme.load("SecretKey", saved),)
        self._generator = seal.KeyGenerator(scheme.context, *given)
        self._key = self._generator.secret_key()
        self._encryptor = seal.Encryptor(scheme.context, self._key)
        self._decryptor = seal.Decryptor(scheme.context, self._key)

    def key(self) -> bytes:
        return serialised(self._key)

    def relinearisation_key(self) -> bytes:
        return serialised(self._generator.create_relin_keys())

    def galois_key(self, step: int) -> bytes:
        return serialised(self._generator.create_galois_keys([self._scheme.galois_element(step)]))

    def encrypt(self, values: Floats) -> bytes:
        plain = self._scheme.encode(values, self._scheme.top)
        return serialised(self._encryptor.encrypt_symmetric(plain))

    def decrypt(self, data: bytes) -> Floats:
        plain = self._scheme.seal.Plaintext()
        self._decryptor.decrypt(self._scheme.load("Ciphertext", data), plain)
        return self._scheme.decode(plain)


def serialised(thing: Any) -> bytes:
    with _private_file() as file:
        thing.save(str(file))
        return file.read_bytes()


@contextmanager
def _private_file() -> Iterator[Path]:
    """SEAL reads and writes only by path. Where it can be, the file is in memory."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("polynas"), "rb") as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / "seal"
