"""Evaluates a plan on one encrypted input, or on those that share its ciphertexts."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping

from polynas.he.compiler.circuit import Linear, Product, Step
from polynas.he.compiler.diagonals import Schedule
from polynas.he.compiler.plan import Kind, Operation, Plan
from polynas.he.compiler.rotations import CONJUGATE, children_of, key_for
from polynas.he.runtime.engine import Ciphertext, Engine, Key
from polynas.he.runtime.plaintexts import Plaintexts

Keys = Mapping[int | None, Key]  # by rotation, and under None the one that relinearises


class Evaluation:
    """`tick` is told how many plaintexts have just been used."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        keys: Keys,
        inputs: list[Ciphertext],
        tick: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._plan, self._do, self._keys, self._tick = plan, engine, keys, tick
        self._values = {plan.steps[0]: inputs}
        self._last_reader = {source: step for step in plan.steps for source in step.sources}
        self._primes = plan.primes_before(plan.steps[0]) - 1  # of what is being worked on
        self.done = Counter[Operation]()
        self._count("input", len(inputs))

    def take(self, step: Step) -> None:
        """Each of the plan's steps after the first, in order."""
        assert isinstance(step, Linear | Product)
        self._primes = self._plan.primes_before(step)
        self._values[step] = self._linear(step) if isinstance(step, Linear) else self._product(step)
        self._values = {
            x: y for x, y in self._values.items() if self._last_reader.get(x) is not step
        }

    def result(self) -> list[bytes]:
        return list(map(self._do.saved, self._values[self._plan.steps[-1]]))

    def _product(self, step: Product) -> list[Ciphertext]:
        layout = self._plan.layouts[step]
        left, right = self._values[step.sources[0]], self._values[step.sources[-1]]
        if len(step.sources) == 1 and len(left) == 1:
            # Swapping the halves gives the product in both, which is the repetition it needs.
            right = [self._rotated(left[0], layout.period)]
        pairs = zip(left[: layout.ciphertexts], right[-layout.ciphertexts :], strict=True)
        self._count("multiply", layout.ciphertexts)
        return [self._rescaled(self._do.product(x, y, self._keys[None])) for x, y in pairs]

    def _linear(self, step: Linear) -> list[Ciphertext]:
        parts = [self._values[source] for source in step.carried]
        if step in self._plan.schedules:
            parts.append(self._multiplied(step, self._plan.schedules[step]))
        sums = (functools.reduce(self._do.sum, each) for each in zip(*parts, strict=True))
        biases = self._plan.layouts[step].pack(step.bias).repeat(self._plan.lanes, axis=1)
        return [self._do.shifted(x, b) if b.any() else x for x, b in zip(sums, biases, strict=True)]

    def _multiplied(self, step: Linear, schedule: Schedule) -> list[Ciphertext]:
        babies = {each: self._babies(schedule, each) for each in schedule.baby_trees}
        plaintexts = Plaintexts(self._plan, step, self._do.scheme)
        weighted = self._do.weighted(plaintexts, babies, self._tick)
        self._count("plaintext", len(plaintexts.rows))
        results = []
        for output, tree in enumerate(schedule.giant_trees):
            # Horner's rule over the tree: each partial sum is rotated into its parent's.
            sums: dict[int, Ciphertext] = {}
            for giant, parent in (*reversed(tree), (0, 0)):
                total = self._sum(sums.pop(giant, None), weighted(output, giant))
                if giant:
                    sums[parent] = self._sum(sums.get(parent), self._rotated(total, giant - parent))
            if total is None:  # a ciphertext of nothing but padding or bias
                total = self._do.nothing_like(babies[min(babies)][0])
            for shift in [CONJUGATE] * bool(schedule.partners) + schedule.folds:
                total = self._do.sum(total, self._rotated(total, shift))
            results.append(self._rescaled(total))
        return results

    def _babies(self, schedule: Schedule, input: int) -> dict[int, Ciphertext]:
        source, number = schedule.inputs[input]
        x = self._do.lowered(self._values[source][number], self._primes)
        if schedule.partners:
            x = self._do.paired(x, self._rotated(x, schedule.partners[source]))
            self._count("pair")
        rotations = {0: x}
        for parent, children in children_of(schedule.baby_trees[input]).items():
            found = self._rotations(rotations[parent], [each - parent for each in children])
            rotations.update(zip(children, found, strict=True))
        return rotations

    def _rotated(self, x: Ciphertext, step: int) -> Ciphertext:
        return self._rotations(x, [step])[0]

    def _rotations(self, x: Ciphertext, steps: list[int]) -> list[Ciphertext]:
        """A step that has no key repeats a shorter one."""
        hops = [key_for(step, self._plan.keys) or CONJUGATE for step in steps]
        hoisted = len(steps) - 1 if self._plan.planning.hoists else 0
        self._count("hoisted", hoisted)
        self._count("rotate", len(steps) - hoisted)
        slots = [hop * self._plan.lanes for hop in hops]
        results = self._do.rotated(x, [(each, self._keys[each]) for each in slots])
        for place, (step, hop) in enumerate(zip(steps, hops, strict=True)):
            for _ in range(step // hop - 1 if step else 0):
                results[place] = self._rotated(results[place], hop)
        return results

    def _rescaled(self, x: Ciphertext) -> Ciphertext:
        self._count("rescale")
        return self._do.rescaled(x)

    def _sum(self, x: Ciphertext | None, y: Ciphertext | None) -> Ciphertext:
        return y if x is None else x if y is None else self._do.sum(x, y)

    def _count(self, kind: Kind, count: int = 1) -> None:
        self.done[Operation(kind, self._primes)] += count
