"""Evaluates a plan on one encrypted input."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from polynas.he.compiler.circuit import Linear, Product, Step
from polynas.he.compiler.diagonals import Schedule
from polynas.he.compiler.plan import Plan
from polynas.he.runtime.arithmetic import Arithmetic
from polynas.he.runtime.plaintexts import DiagonalReader
from polynas.he.runtime.seal import Ciphertext


class Evaluation:
    """`tick` is called after each diagonal."""

    def __init__(self, plan: Plan, arithmetic: Arithmetic, tick: Callable[[], None]) -> None:
        self._plan = plan
        self._do = arithmetic
        self._tick = tick
        self._values: dict[Step, list[Ciphertext]] = {}

    def run(self, inputs: list[Ciphertext]) -> list[Ciphertext]:
        first, *steps = self._plan.steps
        last_reader = {source: step for step in steps for source in step.sources}
        self._values = {first: inputs}
        for step in steps:
            assert isinstance(step, Linear | Product)
            self._values[step] = (
                self._linear(step) if isinstance(step, Linear) else self._product(step)
            )
            self._values = {x: y for x, y in self._values.items() if last_reader.get(x) is not step}
        return self._values.pop(self._plan.steps[-1])

    def _product(self, step: Product) -> list[Ciphertext]:
        layout = self._plan.layouts[step]
        left, right = self._values[step.sources[0]], self._values[step.sources[-1]]
        if len(step.sources) == 1 and len(left) == 1:
            # Swapping the halves gives the product in both, which is the repetition it needs.
            right = [self._do.rotated(left[0], layout.period)]
        pairs = zip(left[: layout.ciphertexts], right[-layout.ciphertexts :], strict=True)
        return [self._do.rescaled(self._do.product(*pair)) for pair in pairs]

    def _linear(self, step: Linear) -> list[Ciphertext]:
        parts = [self._values[source] for source in step.carried]
        if step in self._plan.schedules:
            parts.append(self._multiplied(step, self._plan.schedules[step]))
        sums = (functools.reduce(self._do.sum, each) for each in zip(*parts, strict=True))
        biases = self._plan.layouts[step].pack(step.bias)
        return [self._do.shifted(x, b) if b.any() else x for x, b in zip(sums, biases, strict=True)]

    def _multiplied(self, step: Linear, schedule: Schedule) -> list[Ciphertext]:
        primes = self._plan.primes_before(step)
        readers = [self._reader(step, schedule, source) for source in schedule.sources]
        babies = {}
        for (source, number), tree in schedule.babies.items():
            x = self._values[schedule.sources[source]][number]
            babies[source, number] = rotations = {0: self._do.lowered(x, primes)}
            for offset, parent in tree:
                rotations[offset] = self._do.rotated(rotations[parent], offset - parent)
        groups = defaultdict(list)
        for source, number, output, baby, giant in np.transpose(schedule.diagonals).tolist():
            groups[output, giant].append((source, number, baby))

        results = []
        for output, tree in enumerate(schedule.giants):
            # Horner's rule over the tree: each partial sum is rotated into its parent's.
            sums: dict[int, Ciphertext] = {}
            for giant, parent in (*reversed(tree), (0, 0)):
                total = sums.pop(giant, None)
                for source, number, baby in groups[output, giant]:
                    values = readers[source].values(number, output, baby, giant)
                    total = self._do.add_product(total, babies[source, number][baby], values)
                    self._tick()
                if giant:
                    total = self._do.rotated(total, giant - parent)
                    sums[parent] = self._do.accumulated(sums.get(parent), total)
            for shift in schedule.folds:
                total = self._do.sum(total, self._do.rotated(total, shift))
            results.append(self._do.rescaled(total))
        return results

    def _reader(self, step: Linear, schedule: Schedule, source: Step) -> DiagonalReader:
        origin, target = self._plan.layouts[source], self._plan.layouts[step]
        scales = self._do.scheme.scales
        relabelling = (
            scales[self._plan.primes_before(step)] / scales[self._plan.primes_before(source) - 1]
        )
        # The folds meet a source that is shorter than the longest several times over.
        meetings = (target.period << len(schedule.folds)) // max(origin.period, target.period)
        maps = [term.map for term in step.multiplied if term.source is source]
        return DiagonalReader(maps, origin, target, relabelling / meetings)
