"""Every kernel against exact integer arithmetic, at every width of vector."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from polynas.he.compiler.parameters import Parameters
from polynas.he.runtime import ring as rings
from polynas.he.runtime.ring import Encoder, Ring, copied
from polynas.he.runtime.seal import Scheme

pytestmark = [
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler"),
    pytest.mark.usefixtures("lanes"),
]

# The least that suits, the largest that is allowed, and some between, all 1 modulo 2¹⁶.
PRIMES = [65537, 786433, 1179649, 16580609, 33292289, 268369921, 1073479681, 1072496641, 1071513601]


class Case:
    """A small ring, with a transform that follows the definition and uses Python's integers."""

    def __init__(self, seed, degree, primes, threads):
        self.rng, self.n, self.primes = np.random.default_rng(seed), degree, primes
        self.ring, self.limbs = Ring(degree, primes, threads), len(primes) - 1
        self.q = np.array(primes, object)[:, None]

    def residues(self, *shape, limbs=None):
        """Random, or all at the top of their range, where sums are nearest to overflowing."""
        q = self.q[: limbs or self.limbs].astype(np.int64)
        values = self.rng.integers(0, q, (*shape, len(q), self.n))
        return copied(values * 0 + q - 1 if self.rng.random() < 0.3 else values)

    def transformed(self, coefficients, primes):
        return np.array([times(matrices(self.n, q)[0], coefficients % q, q) for q in primes])

    def centred(self, values, q):
        found = times(matrices(self.n, q)[1], values, q)
        return np.where(found > q // 2, found - q, found)

    def divided(self, x, primes):
        """By the last of `primes`, to the nearest."""
        *kept, last = primes
        rest = x[:-1] - self.transformed(self.centred(x[-1], last), kept)
        return np.array([row * pow(last, -1, q) % q for row, q in zip(rest, kept, strict=True)])


@functools.cache
def matrices(n, q):
    """Entry i of a transform is the value at ψ^(2·reversed(i) + 1), for the least root ψ."""
    some = next(x for g in range(2, 99) if pow(x := pow(g, (q - 1) // (2 * n), q), n, q) == q - 1)
    root = min(pow(some, odd, q) for odd in range(1, 2 * n, 2))
    powers = np.array([pow(root, each, q) for each in range(2 * n)])
    odd = [2 * int(f"{i:0{n.bit_length() - 1}b}"[::-1], 2) + 1 for i in range(n)]
    exponents = np.outer(odd, np.arange(n)) % (2 * n)
    return powers[exponents], powers[-exponents].T * pow(n, -1, q) % q


def times(matrix, vector, q):
    return ((matrix * np.array(vector, np.int64) % q).sum(axis=1) % q).astype(object)


CASES = st.builds(
    Case,
    st.integers(0, 2**32),
    st.sampled_from([256, 512]),
    st.lists(st.sampled_from(PRIMES), min_size=3, max_size=8, unique=True),
    st.integers(1, 3),
)


def for_cases(test):
    return settings(max_examples=8)(given(case=CASES)(test))


@for_cases
def test_sums_and_products(case):
    x, y, polynomial, q = case.residues(2), case.residues(2), case.residues(), case.q[:-1]
    exact = x.astype(object) * polynomial.astype(object)
    assert (case.ring.sum(x, y) == (x.astype(object) + y) % q).all()
    assert (case.ring.product(x, polynomial) == exact % q).all()
    assert (case.ring.product(x, polynomial, y) == (exact + y) % q).all()


@for_cases
def test_encoding(case):
    coefficients = case.rng.integers(1 - 2**62, 2**62, case.n) >> case.rng.integers(0, 62, case.n)
    coefficients[:2] = 1 - 2**62, 2**62 - 1
    found = case.ring.polynomial(coefficients, len(case.primes))
    assert (found == case.transformed(coefficients, case.primes)).all()


@for_cases
def test_substitution(case):
    coefficients, element = case.rng.integers(-99, 99, case.n), 2 * case.rng.integers(case.n) + 1
    wraps, places = np.divmod(np.arange(case.n) * element, case.n)
    moved = np.zeros_like(coefficients)
    moved[places] = coefficients * (-1) ** wraps
    found = case.ring.substituted(case.ring.polynomial(coefficients, 2), element)
    assert (found == case.transformed(moved, case.primes[:2])).all()


@for_cases
def test_rescaling(case):
    x = case.residues(2)
    assert (case.ring.rescaled(x) == [case.divided(half, case.primes[:-1]) for half in x]).all()


@for_cases
def test_key_switching(case):
    digits = case.residues(case.limbs, 2, limbs=len(case.primes))
    key_limbs = int(case.rng.integers(max(case.limbs - 1, 1), case.limbs + 1))
    limbs = int(case.rng.integers(max(key_limbs - 1, 1), key_limbs + 1))
    polynomial, first, second = case.residues(3, limbs=limbs)
    rows = [*range(limbs), -1]
    primes = [case.primes[each] for each in rows]
    sums = sum(
        case.transformed(case.centred(polynomial[d], case.primes[d]), primes) * digits[d][:, rows]
        for d in range(limbs)
    )
    exact = np.array([case.divided(half % case.q[rows], primes) for half in sums])
    keys, q = [case.ring.key(digits, key_limbs), case.ring.key(0 * digits, limbs)], case.q[:limbs]
    found = case.ring.switched(polynomial, [*keys, keys[0]], first, second)
    whole = np.add(exact, [first, second]) % q
    assert (np.array(found) == [whole, [first, second], whole]).all()
    [found] = case.ring.switched(polynomial, keys[:1], first, None)
    assert (found == np.add(exact, [first, 0 * first]) % q).all()


@for_cases
def test_weighted_sums(case):
    count, is_extreme = int(case.rng.integers(1, 70)), case.rng.random() < 0.5
    coefficients = case.rng.integers(-(2**40), 2**40, (count, case.n))
    if is_extreme:  # a constant that the first prime stores as its largest residue
        coefficients[:] = 0
        coefficients[:, 0] = -pow(2**32, -1, case.primes[0])
    weights = case.ring.blank_weights(count, case.limbs)
    for start in range(0, count, 5):
        case.ring.write_weights(coefficients[start : start + 5], weights, start)
    inputs, sums = list(case.residues(3, 2)), list(case.residues(3, 2))
    which, where = case.rng.integers(0, 3, count), np.sort(case.rng.integers(0, 3, count))
    exact = np.array(sums, object)
    for row, source, target in zip(coefficients, which, where, strict=True):
        exact[target] += case.ring.polynomial(row, case.limbs).astype(object) * inputs[source]
    case.ring.add_weighted(weights, [inputs[x] for x in which], [sums[x] for x in where])
    assert (np.array(sums) == exact % case.q[:-1]).all()


@pytest.mark.parametrize("degree", [2**13, 2**14, 2**15])
def test_a_full_size_plaintext_is_seals_own_and_a_division_is_exact(degree):
    scheme = Scheme(Parameters(degree, (30, 24, 30), 24, (1,), 1))
    ring, rng = Ring(degree, scheme.primes), np.random.default_rng(0)
    slots = rng.normal(size=degree // 2) + 1j * rng.normal(size=degree // 2)
    coefficients, plain = Encoder(degree).coefficients(slots, 2**30), scheme.encode(slots, 2, 2**30)
    assert ring.polynomial(coefficients, 2).ravel().tolist() == [
        plain[x] for x in range(2 * degree)
    ]
    halves, last = rng.integers(-(2**52), 2**52, (2, degree)), scheme.primes[1]
    found = ring.rescaled(copied(np.array([ring.polynomial(each, 2) for each in halves])))
    assert (found == [ring.polynomial((x + last // 2) // last, 1) for x in halves]).all()


def test_a_seed_gives_what_it_gives_in_seal():
    from tenseal import sealapi as seal

    # So far from a power of two, one number in sixty is drawn again, which is otherwise rare.
    odd = seal.Modulus(next(x for x in range(7 * 2**57 + 1, 2**60, 2**14) if pow(2, x - 1, x) == 1))
    moduli = [odd, *seal.CoeffModulus.Create(8192, [24, 30])]
    settings = seal.EncryptionParameters(seal.SCHEME_TYPE.CKKS)
    settings.set_poly_modulus_degree(8192)
    settings.set_coeff_modulus(moduli)
    context = seal.SEALContext(settings, True, seal.SEC_LEVEL_TYPE.TC128)
    encryptor = seal.Encryptor(context, seal.KeyGenerator(context).secret_key())
    seal.CKKSEncoder(context).encode(1.0, 2.0**20, plain := seal.Plaintext())
    encryptor.encrypt_symmetric(plain).save("seeded")
    (whole := seal.Ciphertext()).load(context, "seeded")
    seed = zstandard.ZstdDecompressor().stream_reader(Path("seeded").read_bytes()[16:]).read()[-64:]
    found = rings.expanded(seed, 8192, [each.value() for each in moduli[:2]])
    assert found.ravel().tolist() == [whole[x] for x in range(2 * 8192, 4 * 8192)]
