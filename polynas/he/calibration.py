"""Measures what each CKKS operation costs on one core of this machine."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy.optimize import nnls

from polynas.cost.latency import latency_device
from polynas.errors import RunError
from polynas.he.compiler.circuit import Input, Linear, Term
from polynas.he.compiler.maps import Stencil
from polynas.he.compiler.merging import NO_BIAS
from polynas.he.compiler.parameters import MODULUS_BITS, PLANNING, Planning, most_precise
from polynas.he.compiler.plan import Kind, Plan
from polynas.he.runtime import ring
from polynas.he.runtime.fast_engine import FastEngine
from polynas.he.runtime.plaintexts import Plaintexts
from polynas.he.runtime.seal import Scheme, Secret
from polynas.he.timing import OperationCosts

# Key switching transforms each prime's residue into every other prime.
_DEGREES: dict[Kind, int] = {
    "plaintext": 1,
    "pair": 1,
    "rotate": 2,
    "hoisted": 2,
    "multiply": 2,
    "rescale": 1,
}
_LEVELS_TIMED = 4
_SIBLINGS = 4
_CHANNELS = 32  # of the convolution whose plaintexts are timed, so that they fit in no cache

Timed = dict[Kind, Callable[[], int]]  # each returns how many operations it did


def measure_operations(rounds: int) -> OperationCosts:
    if ring.library() is None:
        raise RunError("the vector kernels cannot be timed without a C++ compiler that has OpenMP.")
    rings = zip(MODULUS_BITS, PLANNING.deepest, strict=True)
    return OperationCosts(latency_device(), {str(x): _measure(x, y, rounds) for x, y in rings})


def _measure(degree: int, depth: int, rounds: int) -> dict[Kind, list[float]]:
    bench = _Bench(Scheme(most_precise(degree, depth, ())))
    counts = np.geomspace(PLANNING.result_primes + 1, bench.scheme.top, _LEVELS_TIMED).round()
    operations = {count: bench.operations(count) for count in counts.astype(int).tolist()}
    samples: dict[Kind, list[Any]] = defaultdict(list)
    # Round after round over all of them, so that a slow moment spoils no single figure.
    for _, kind in itertools.product(range(rounds), _DEGREES):
        samples[kind].append([_seconds(each[kind]) for each in operations.values()])
    # The first of the siblings did a whole rotation's work.
    together = _SIBLINGS * np.array(samples["hoisted"])
    samples["hoisted"] = list(
        np.maximum(together - samples["rotate"], together / 4) / (_SIBLINGS - 1)
    )
    inputs = [_seconds(bench.load) / bench.scheme.top for _ in range(rounds)]

    def fitted(kind: Kind) -> list[float]:
        seconds = np.median(samples[kind], axis=0)
        powers = np.vander(list(operations), _DEGREES[kind] + 1)
        return list(nnls(powers / seconds[:, None], np.ones(len(seconds)))[0])

    found = {kind: fitted(kind) for kind in _DEGREES}
    found["input"] = [float(np.median(inputs)), 0]
    return {kind: [float(f"{x:.3g}") for x in each] for kind, each in found.items()}


class _Bench:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme, secret = scheme, Secret(scheme)
        self._do = FastEngine(scheme)
        self._rotating = self._do.key(secret.galois_key(1), 1, scheme.top, "a key")
        self._relinearising = self._do.key(secret.relinearisation_key(), None, scheme.top, "a key")
        self._blob = secret.encrypt(np.ones(scheme.slots))

    def load(self) -> int:
        self._do.loaded(self._blob, "an input")
        return 1

    def operations(self, primes: int) -> Timed:
        do, plaintexts = self._do, self._convolution(primes)
        x = do.lowered(do.loaded(self._blob, "an input"), primes)
        babies: dict[int, dict[int, object]] = defaultdict(dict)
        for row in plaintexts.rows:
            babies[row.input].setdefault(row.baby, do.sum(x, x))
        unscaled, bias = do.nothing_like(x), np.ones(self.scheme.slots)
        do.keep(plaintexts, 2**40)

        def weigh() -> int:
            sums = do.weighted(plaintexts, babies, lambda _: None)
            for place in {(row.output, row.giant) for row in plaintexts.rows}:
                sums(*place)
            return len(plaintexts.rows)

        def once(operation: Callable[[], object]) -> Callable[[], int]:
            return lambda: len([operation()])

        # About as often as not, a sum follows a rotation and a bias follows a rescaling.
        return {
            "plaintext": weigh,
            "pair": once(lambda: do.paired(x, x)),
            "rotate": once(lambda: do.sum(x, *do.rotated(x, [(1, self._rotating)]))),
            "hoisted": lambda: len(do.rotated(x, [(1, self._rotating)] * _SIBLINGS)),
            "multiply": once(lambda: do.product(x, x, self._relinearising)),
            "rescale": once(lambda: do.shifted(do.rescaled(unscaled), bias)),
        }

    def _convolution(self, primes: int) -> Plaintexts:
        channels, side = _CHANNELS, 8
        weights = np.random.default_rng(0).normal(size=(channels, channels))
        window = sum(np.eye(side, k=offset) for offset in (-1, 0, 1)) * np.ones((side, side))
        source = Input((channels, side, side))
        stencil = Stencil.separable(weights, window, window, weightless=False)
        step = Linear(source.shape, 1, [Term(source, stencil)], NO_BIAS)
        plan = Plan.of([source, step], 2 * self.scheme.slots, Planning(result_primes=primes - 1))
        return Plaintexts(plan, cast(Linear, plan.steps[-1]), self.scheme)


def _seconds(operation: Callable[[], int]) -> float:
    operation()  # a program repeats each operation, so its tables are in the cache
    started = time.perf_counter()
    count = operation()
    return (time.perf_counter() - started) / count
