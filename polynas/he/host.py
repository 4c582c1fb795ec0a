"""A compiled model, made ready to run for any client. It has the weights, and cannot decrypt."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import cast

from polynas.container import Container
from polynas.cores import usable_cores
from polynas.errors import InputError
from polynas.he.compiler.circuit import Linear, Step
from polynas.he.compiler.plan import Operation, Plan
from polynas.he.groups import Group, groups_a_request, joined
from polynas.he.program import Program
from polynas.he.runtime import ring, wire
from polynas.he.runtime.engine import Engine, Key
from polynas.he.runtime.evaluation import Evaluation, Keys
from polynas.he.runtime.fast_engine import ROWS_AT_ONCE, FastEngine
from polynas.he.runtime.idle_cores import IdleCores
from polynas.he.runtime.parallel import Tick, run_each
from polynas.he.runtime.plaintexts import Plaintexts
from polynas.he.runtime.seal import Scheme
from polynas.he.runtime.seal_engine import SealEngine

Progress = Callable[[float], None]  # the share that is done

_CONTAINER_BYTES = 2**16  # more than one has beside its blobs
_COPIES_OF_A_KEY = 2  # of its whole size, while it is checked and expanded
_PYTHON_BYTES = 2**28
_SHARE_FOR_MANY = 0.2  # of the memory, for groups that go side by side
_LIVE_STEPS = 4  # whose values a group holds at a time, about


class Host:
    def __init__(self, program: Program) -> None:
        self.plans, self.interface = program._plans, program._interface
        self.backbone = program._backbone
        self.scheme = scheme = Scheme(self.interface.parameters)
        is_fast = scheme.parameters.fits_the_kernels and ring.library() is not None
        self.engine: Engine = FastEngine(scheme) if is_fast else SealEngine(scheme)
        self.done = Counter[Operation]()  # for the last group
        self._key_primes = Counter[int | None]()
        for plan in self.plans:
            self._key_primes |= Counter(plan.key_primes())
        self._room, self._idle = 0, IdleCores()

    @property
    def key_steps(self) -> list[int | None]:
        return list(self._key_primes)

    @property
    def keys_bytes(self) -> int:
        """The memory for one client's keys."""
        return sum(map(self.engine.key_bytes, self._key_primes.values()))

    @property
    def largest_key_file(self) -> int:
        return wire.key_bytes(self.scheme) + _CONTAINER_BYTES

    @property
    def largest_input_file(self) -> int:
        ciphertexts = groups_a_request(self.interface) * max(
            plan.ends[0].ciphertexts for plan in self.plans
        )
        return ciphertexts * wire.ciphertext_bytes(self.scheme, self.scheme.top) + _CONTAINER_BYTES

    def prepare(
        self,
        memory: int,
        plans: Sequence[Plan],
        workers: int | None = None,
        progress: Progress = lambda _: None,
    ) -> float:
        """Work within `memory`, and keep what fits of these plans' weights. Return that share."""
        if not isinstance(engine := self.engine, FastEngine):
            return 0
        self._room = max(memory - self._working_bytes(), 0)
        wanted = sum(plan.plaintext_bytes for plan in plans)
        lasting = min(int((1 - _SHARE_FOR_MANY) * self._room), wanted)
        for plan in plans:
            # The last steps' plaintexts are the smallest, and take nearly as long to make again.
            for step in sorted(plan.schedules, key=plan.primes_before):
                assert isinstance(step, Linear)
                engine.ring.threads = self._idle.of(workers or usable_cores())
                engine.keep(Plaintexts(plan, step, self.scheme), lasting)
                progress(engine.kept_bytes / max(lasting, 1))
        return engine.kept_bytes / wanted if wanted else 1

    def key_in(self, container: Container, step: int | None, key_id: str, name: str) -> Key:
        self.interface.require_own(container, key_id, name)
        if len(blobs := container.blobs) != 1:
            raise InputError(f"{name} does not hold one key.")
        return self.engine.key(blobs[0], step, self._key_primes[step], name)

    def run(
        self,
        groups: Sequence[Group],
        keys: Keys,
        key_id: str,
        name: str,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> bytes:
        plans = [self.plans[each.inputs > 1] for each in groups]
        total = sum(len(each.plaintexts) for plan in plans for each in plan.schedules.values())

        def begun(number: int, tick: Tick = lambda _: None) -> Evaluation:
            inputs = [self.engine.loaded(blob, name) for blob in groups[number].blobs]
            evaluation = Evaluation(plans[number], self.engine, keys, inputs, tick)
            self.done = evaluation.done
            return evaluation

        def alone(number: int, tick: Tick) -> list[bytes]:
            evaluation = begun(number, tick)
            for step in plans[number].steps[1:]:
                evaluation.take(step)
            return evaluation.result()

        def report(plaintexts: int) -> None:
            if progress is not None:
                progress(plaintexts / max(total, 1))

        workers, done = workers or usable_cores(), 0
        if isinstance(self.engine, SealEngine):
            results = dict(enumerate(run_each(alone, len(groups), workers, report)))
        else:
            results = {}
            for plan, numbers in self._rounds(plans):
                evaluations = list(map(begun, numbers))
                for step in plan.steps[1:]:
                    self._take_together(plan, step, evaluations, workers)
                    if schedule := plan.schedules.get(step):
                        report(done := done + len(numbers) * len(schedule.plaintexts))
                results |= {n: x.result() for n, x in zip(numbers, evaluations, strict=True)}
        header = {"fingerprint": self.interface.fingerprint, "key_id": key_id}
        answers = [each._replace(blobs=results[number]) for number, each in enumerate(groups)]
        return joined("encrypted result", header, answers)

    def _rounds(self, plans: Sequence[Plan]) -> Iterator[tuple[Plan, list[int]]]:
        """Groups that take each step together, so that its weights are encoded only once."""
        for plan in self.plans:
            numbers = [number for number, each in enumerate(plans) if each is plan]
            largest = max(each.ciphertexts for each in plan.layouts.values())
            each = _LIVE_STEPS * largest * 8 * plan.ring_degree * self.scheme.top
            size = max(self._spare_bytes // 4 // each, 1)
            yield from ((plan, numbers[x : x + size]) for x in range(0, len(numbers), size))

    def _take_together(
        self, plan: Plan, step: Step, evaluations: Sequence[Evaluation], workers: int
    ) -> None:
        engine = self.engine
        assert isinstance(engine, FastEngine)
        cores = engine.ring.threads = self._idle.of(workers)
        spare, encoded = self._spare_bytes, cast(AbstractContextManager[None], nullcontext())
        if len(evaluations) > 1 and isinstance(step, Linear) and step in plan.schedules:
            plaintexts = Plaintexts(plan, step, self.scheme)
            encoded = engine.keeping(plaintexts, engine.kept_bytes + spare // 2)
        with encoded:
            # A core for each group wastes less than all cores for each in turn.
            if len(evaluations) >= cores > 1 and cores * _step_bytes(plan, step) < spare // 4:
                engine.ring.threads = 1
                with ThreadPoolExecutor(cores) as pool:
                    list(pool.map(lambda each: each.take(step), evaluations))
            else:
                for each in evaluations:
                    each.take(step)

    @property
    def _spare_bytes(self) -> int:
        assert isinstance(self.engine, FastEngine)
        return self._room - self.engine.kept_bytes

    def _working_bytes(self) -> int:
        """For the program, and for its widest step or a key that is being read."""
        steps = [(plan, step) for plan in self.plans for step in plan.steps]
        maps = (x.map for _, step in steps for x in getattr(step, "terms", ()))
        weights = sum(getattr(getattr(each, "kernel", None), "nbytes", 0) for each in maps)
        reading = _COPIES_OF_A_KEY * wire.key_bytes(self.scheme)
        return _PYTHON_BYTES + 2 * weights + max(reading, *(_step_bytes(*x) for x in steps))


def _step_bytes(plan: Plan, step: Step) -> int:
    schedule = plan.schedules.get(step)
    trees = (*schedule.baby_trees.values(), *schedule.giant_trees) if schedule else ()
    polynomials = 2 * sum(len(each) + 3 for each in trees) + ROWS_AT_ONCE
    return 4 * plan.ring_degree * polynomials * plan.primes_before(step)
