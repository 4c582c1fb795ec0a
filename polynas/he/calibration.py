"""Measures what each CKKS operation costs on one core of this machine."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from polynas.cost.latency import latency_device
from polynas.he.compiler.circuit import Input, Linear, Term
from polynas.he.compiler.maps import Stencil
from polynas.he.compiler.merging import NO_BIAS
from polynas.he.compiler.packing import Layout
from polynas.he.compiler.parameters import MAX_DEPTH, MODULUS_BITS, Parameters, ring_for
from polynas.he.compiler.plan import Kind
from polynas.he.runtime.arithmetic import Arithmetic
from polynas.he.runtime.plaintexts import DiagonalReader
from polynas.he.runtime.seal import Ciphertext, Scheme, Secret, Slots
from polynas.he.timing import OperationCosts

# Key switching transforms each prime's residue into every other prime.
_DEGREES: dict[Kind, int] = {"plaintext": 1, "pair": 1, "rotate": 2, "multiply": 2, "rescale": 1}
_CALLS: dict[Kind, int] = {"plaintext": 8, "pair": 2, "rotate": 2, "multiply": 1, "rescale": 1}
_LEVELS_TIMED = 4

Timed = dict[Kind, Callable[[], object]]


def measure_operations(rounds: int) -> OperationCosts:
    operations = {ring: _operations_by_primes(ring) for ring in MODULUS_BITS}
    samples = defaultdict(list)
    # Round after round over all of them, so that a slow moment spoils no single figure.
    for kind, ring in list(itertools.product(_DEGREES, operations)) * rounds:
        samples[ring, kind].append(
            [_seconds(x[kind], _CALLS[kind]) for x in operations[ring].values()]
        )

    def fitted(ring: int, kind: Kind) -> list[float]:
        seconds = np.median(samples[ring, kind], axis=0)
        powers = np.vander(list(operations[ring]), _DEGREES[kind] + 1)
        coefficients, _ = nnls(powers / seconds[:, None], np.ones(len(seconds)))
        return [float(f"{each:.3g}") for each in coefficients]

    polynomials = {str(ring): {x: fitted(ring, x) for x in _DEGREES} for ring in operations}
    return OperationCosts(latency_device(), polynomials)


def _operations_by_primes(ring_degree: int) -> dict[int, Timed]:
    depth = max(each for each in range(MAX_DEPTH + 1) if ring_for(each) <= ring_degree)
    scheme = Scheme(Parameters.in_ring(ring_degree, depth))
    secret = Secret(scheme)
    arithmetic = Arithmetic(scheme, secret.relinearisation_key(), [(1, secret.galois_key(1))])
    fresh = scheme.load("Ciphertext", secret.encrypt(np.ones(scheme.slots)))
    counts = np.geomspace(2, depth + 1, _LEVELS_TIMED).round().astype(int).tolist()
    return {count: _operations(arithmetic, arithmetic.lowered(fresh, count)) for count in counts}


def _operations(arithmetic: Arithmetic, x: Ciphertext) -> Timed:
    slots = arithmetic.scheme.slots
    layout = Layout((slots // 1024, 32, 32), (32, 32), (1, 1), slots)
    source = Input(layout.shape)
    weights = np.random.default_rng(0).normal(size=(layout.shape[0],) * 2)
    stencil = Stencil.separable(weights, np.eye(32), np.eye(32), weightless=False)
    step = Linear(layout.shape, 1, [Term(source, stencil)], NO_BIAS)
    reader = DiagonalReader(step, source, {source: layout, step: layout})

    def values() -> Slots:
        return arithmetic.for_pair(reader.values(0, 0, 0, 0), reader.values(0, 0, 0, 0), 0)

    total = arithmetic.add_product(None, x, values())
    return {
        "plaintext": lambda: arithmetic.add_product(total, x, values()),
        "pair": lambda: arithmetic.paired(x, x),
        "rotate": lambda: arithmetic.rotated(x, 1),
        "multiply": lambda: arithmetic.product(x, x),
        "rescale": lambda: arithmetic.rescaled(total),
    }


def _seconds(operation: Callable[[], object], calls: int) -> float:
    operation()  # a program repeats each operation, so its tables are in the cache
    started = time.perf_counter()
    for _ in range(calls):
        operation()
    return (time.perf_counter() - started) / calls
