"""What running a plan asks of an engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from polynas.he.compiler.maps import Floats
from polynas.he.runtime.plaintexts import Plaintexts
from polynas.he.runtime.seal import Scheme

# Each engine has its own form of these. No operation changes its arguments.
Ciphertext: TypeAlias = Any
Key: TypeAlias = Any

Babies: TypeAlias = Mapping[int, Mapping[int, Ciphertext]]  # by input, and by rotation
Sums: TypeAlias = Callable[[int, int], Ciphertext | None]  # by output and giant; asked once each


class Engine(Protocol):
    scheme: Scheme

    def key(self, blob: bytes, step: int | None, primes: int, name: str) -> Key:
        """Checked. It is a rotation's or, with None, relinearises, for up to `primes` primes."""

    def key_bytes(self, primes: int) -> int:
        """The memory that such a key takes."""

    def loaded(self, blob: bytes, name: str) -> Ciphertext:
        """A fresh input, checked."""

    def saved(self, x: Ciphertext) -> bytes: ...

    def lowered(self, x: Ciphertext, primes: int) -> Ciphertext:
        """With fewer primes, and relabelled with their scale. The caller makes up for that."""

    def rotated(self, x: Ciphertext, steps: Sequence[tuple[int, Key]]) -> list[Ciphertext]:
        """By each of the steps, with its key."""

    def paired(self, x: Ciphertext, y: Ciphertext) -> Ciphertext:
        """x ± iy, at no level."""

    def sum(self, x: Ciphertext, y: Ciphertext) -> Ciphertext: ...

    def shifted(self, x: Ciphertext, values: Floats) -> Ciphertext: ...

    def product(self, x: Ciphertext, y: Ciphertext, key: Key) -> Ciphertext: ...

    def weighted(self, plaintexts: Plaintexts, babies: Babies, tick: Callable[[int], None]) -> Sums:
        """The sums of the babies times their plaintexts, which `tick` counts."""

    def nothing_like(self, x: Ciphertext) -> Ciphertext:
        """x times a plaintext of zeros."""

    def rescaled(self, x: Ciphertext) -> Ciphertext: ...
