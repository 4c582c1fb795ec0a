"""Evaluates a plan on one encrypted input."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from polynas.he.compiler.circuit import Linear, Product, Step
from polynas.he.compiler.diagonals import Schedule
from polynas.he.compiler.plan import Plan
from polynas.he.compiler.rotations import CONJUGATE
from polynas.he.runtime.arithmetic import Arithmetic
from polynas.he.runtime.plaintexts import DiagonalReader
from polynas.he.runtime.seal import Ciphertext, Slots


class Evaluation:
    """`tick` is called after each plaintext."""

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
        babies = {each: self._babies(step, schedule, each) for each in schedule.baby_trees}
        readers = {source: self._reader(step, source) for source in dict(schedule.inputs)}
        wanted = defaultdict(list)
        for output, input, baby, giant in schedule.plaintexts.tolist():
            wanted[output, giant].append((input, baby))

        def values(output: int, input: int, baby: int, giant: int) -> Slots:
            source, number = schedule.inputs[input]
            own = readers[source].values(number, output, baby, giant)
            if not schedule.partners:
                return own
            partners = readers[source].values(
                number, output, baby + schedule.partners[source], giant
            )
            return self._do.for_pair(own, partners, baby)

        results = []
        for output, tree in enumerate(schedule.giant_trees):
            # Horner's rule over the tree: each partial sum is rotated into its parent's.
            sums: dict[int, Ciphertext] = {}
            for giant, parent in (*reversed(tree), (0, 0)):
                total = sums.pop(giant, None)
                for input, baby in wanted[output, giant]:
                    plain = values(output, input, baby, giant)
                    total = self._do.add_product(total, babies[input][baby], plain)
                    self._tick()
                if giant:
                    total = self._do.rotated(total, giant - parent)
                    sums[parent] = self._do.accumulated(sums.get(parent), total)
            if total is None:  # a ciphertext of nothing but padding or bias
                total = self._do.add_product(None, babies[min(babies)][0], np.zeros(1))
            for shift in [CONJUGATE] * bool(schedule.partners) + schedule.folds:
                total = self._do.sum(total, self._do.rotated(total, shift))
            results.append(self._do.rescaled(total))
        return results

    def _babies(self, step: Linear, schedule: Schedule, input: int) -> dict[int, Ciphertext]:
        source, number = schedule.inputs[input]
        x = self._do.lowered(self._values[source][number], self._plan.primes_before(step))
        if schedule.partners:
            x = self._do.paired(x, self._do.rotated(x, schedule.partners[source]))
        rotations = {0: x}
        for offset, parent in schedule.baby_trees[input]:
            rotations[offset] = self._do.rotated(rotations[parent], offset - parent)
        return rotations

    def _reader(self, step: Linear, source: Step) -> DiagonalReader:
        scales, primes = self._do.scheme.scales, self._plan.primes_before
        relabelling = scales[primes(step)] / scales[primes(source) - 1]
        doubling = 2 if self._plan.schedules[step].partners else 1  # by adding the conjugate
        return DiagonalReader(step, source, self._plan.layouts, relabelling / doubling)
