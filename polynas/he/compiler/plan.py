"""A circuit with its packing and rotations worked out: all that running or timing it needs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from polynas.he.compiler.circuit import Product, Step, copied
from polynas.he.compiler.diagonals import Schedule, schedules_of
from polynas.he.compiler.packing import Layout, assign_layouts
from polynas.he.compiler.parameters import PLANNING, Planning
from polynas.he.compiler.rotations import CONJUGATE, children_of, choose_keys, key_for
from polynas.he.compiler.stacking import stack_factors

# A hoisted rotation is a further one of a ciphertext that is being rotated anyway.
Kind = Literal["plaintext", "pair", "rotate", "hoisted", "multiply", "rescale", "input"]


class Operation(NamedTuple):
    kind: Kind
    primes: int  # in the ciphertext that it works on


@dataclass
class Plan:
    steps: list[Step]
    layouts: dict[Step, Layout]
    schedules: dict[Step, Schedule]  # of the linear steps that multiply
    planning: Planning
    keys: tuple[int, ...] = ()  # the rotations that have a Galois key; chosen if not given
    lanes: int = 1  # inputs that take turns in the slots. Layouts and rotations are those of one.

    def __post_init__(self) -> None:
        self._rotations = Counter(
            (self.primes_before(step), shift) for step in self.steps for shift in self._shifts(step)
        )
        weights = dict.fromkeys((shift for _, shift in self._rotations), 0.0)
        for (primes, shift), count in self._rotations.items():
            weights[shift] += count * primes**2
        self.keys = self.keys or choose_keys(weights, self.planning.tolerated_detour)

    @classmethod
    def of(
        cls, steps: list[Step], ring_degree: int, planning: Planning = PLANNING, lanes: int = 1
    ) -> "Plan":
        layouts = assign_layouts(steps := copied(steps), ring_degree // 2 // lanes)
        steps = stack_factors(steps, layouts)
        schedules = schedules_of(steps, layouts, hoists=planning.hoists)
        return cls(steps, layouts, schedules, planning, lanes=lanes)

    @property
    def depth(self) -> int:
        return self.steps[-1].depth

    @property
    def ring_degree(self) -> int:
        return 2 * self.lanes * self.layouts[self.steps[0]].slots

    @property
    def ends(self) -> tuple[Layout, Layout]:
        """Of the input and the output."""
        return self.layouts[self.steps[0]], self.layouts[self.steps[-1]]

    def primes_before(self, step: Step) -> int:
        return self.depth - step.depth + self.planning.result_primes + 1

    def key_primes(self) -> dict[int | None, int]:
        """The most primes that each rotation's key is used with, and None's, which relinearises."""
        products = (self.primes_before(each) for each in self.steps if isinstance(each, Product))
        most: dict[int | None, int] = dict.fromkeys(self.keys, 1) | {None: max(products, default=1)}
        for primes, shift in self._rotations:
            key = key_for(shift, self.keys) or CONJUGATE
            most[key] = max(most[key], primes)
        return {key and key * self.lanes: primes for key, primes in most.items()}

    @property
    def plaintext_bytes(self) -> int:
        """When all are encoded, in 32-bit words."""
        limbs = (len(x.plaintexts) * self.primes_before(step) for step, x in self.schedules.items())
        return 4 * self.ring_degree * sum(limbs)

    def operations(self) -> Counter[Operation]:
        first = self.steps[0]
        fresh = Operation("input", self.primes_before(first) - 1)
        counts = Counter({fresh: self.layouts[first].ciphertexts})
        for (primes, shift), count in self._rotations.items():
            key = key_for(shift, self.keys)
            counts[Operation("rotate", primes)] += count * (shift // key if key else 1)
        for step in self.steps[1:]:
            primes, ciphertexts = self.primes_before(step), self.layouts[step].ciphertexts
            if isinstance(step, Product):
                counts[Operation("multiply", primes)] += ciphertexts
            elif found := self.schedules.get(step):
                counts[Operation("plaintext", primes)] += len(found.plaintexts)
                counts[Operation("pair", primes)] += len(found.baby_trees) if found.partners else 0
                trees = found.baby_trees.values() if self.planning.hoists else ()
                hoisted = sum(len(each) - len(children_of(each)) for each in trees)
                counts[Operation("hoisted", primes)] += hoisted
                counts[Operation("rotate", primes)] -= hoisted
            else:
                continue
            counts[Operation("rescale", primes)] += ciphertexts
        return +counts

    def _shifts(self, step: Step) -> Iterator[int]:
        if found := self.schedules.get(step):
            for tree in (*found.baby_trees.values(), *found.giant_trees):
                yield from (offset - parent for offset, parent in tree)
            yield from found.folds
            if found.partners:
                yield from (found.partners[found.inputs[each][0]] for each in found.baby_trees)
                yield from [CONJUGATE] * len(found.giant_trees)
        elif (
            isinstance(step, Product)
            and sum(self.layouts[x].ciphertexts for x in step.sources) == 1
        ):
            yield self.layouts[step].period  # from one half of a stacked ciphertext to the other
