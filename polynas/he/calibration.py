"""Measures what each CKKS operation costs on one core of this machine."""

import time
from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from polynas.cost.latency import latency_device
from polynas.he.compiler.maps import Stencil
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.parameters import MAX_DEPTH, MODULUS_BITS, Parameters, ring_for
from polynas.he.compiler.plan import Kind
from polynas.he.runtime.arithmetic import Arithmetic
from polynas.he.runtime.plaintexts import DiagonalReader
from polynas.he.runtime.seal import Scheme, Secret
from polynas.he.timing import OperationCosts

# Key switching transforms each prime's residue into every other prime.
_DEGREES: dict[Kind, int] = {"diagonal": 1, "rotate": 2, "multiply": 2, "rescale": 1}
_CALLS: dict[Kind, int] = {"diagonal": 12, "rotate": 2, "multiply": 1, "rescale": 2}
_LEVELS_TIMED = 4


def measure_operations(rounds: int = 5) -> OperationCosts:
    polynomials = {str(ring): _measure_ring(ring, rounds) for ring in MODULUS_BITS}
    return OperationCosts(latency_device(), polynomials)


def _measure_ring(ring_degree: int, rounds: int) -> dict[str, list[float]]:
    depth = max(each for each in range(MAX_DEPTH + 1) if ring_for(each) <= ring_degree)
    scheme = Scheme(Parameters.in_ring(ring_degree, depth))
    secret = Secret(scheme)
    arithmetic = Arithmetic(scheme, secret.relinearisation_key(), {1: secret.rotation_key(1)})
    counts = np.unique(np.geomspace(2, depth + 1, _LEVELS_TIMED).round().astype(int))
    operations = [_operations(scheme, secret, arithmetic, primes) for primes in counts.tolist()]
    # Round after round over all of them, so that a slow moment spoils no single figure.
    seconds = np.median(
        [
            [[_seconds(each[kind], _CALLS[kind]) for each in operations] for kind in _DEGREES]
            for _ in range(rounds)
        ],
        axis=0,
    )
    return {
        kind: nnls(np.vander(counts, degree + 1) / times[:, None], np.ones(len(counts)))[0].tolist()
        for (kind, degree), times in zip(_DEGREES.items(), seconds, strict=True)
    }


def _operations(
    scheme: Scheme, secret: Secret, arithmetic: Arithmetic, primes: int
) -> dict[Kind, Callable[[], object]]:
    random = np.random.default_rng(0)
    layout = Layout((scheme.slots // 1024, 32, 32), (32, 32), (1, 1), scheme.slots)
    channels = layout.shape[0]
    stencil = Stencil.separable(
        random.normal(size=(channels, channels)), np.eye(32), np.eye(32), weightless=False
    )
    reader = DiagonalReader([stencil] * 2, layout, layout, 1.0)
    fresh = scheme.load("Ciphertext", secret.encrypt(random.normal(size=scheme.slots)))
    x = arithmetic.lowered(fresh, primes)
    total = arithmetic.add_product(None, x, reader.values(0, 0, 0, 0))
    return {
        "diagonal": lambda: arithmetic.add_product(total, x, reader.values(0, 0, 0, 0)),
        "rotate": lambda: arithmetic.rotated(x, 1),
        "multiply": lambda: arithmetic.product(x, x),
        "rescale": lambda: arithmetic.rescaled(total),
    }


def _seconds(operation: Callable[[], object], calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        operation()
    return (time.perf_counter() - started) / calls
