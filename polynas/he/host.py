"""A compiled model, made ready to run for any client. It has the weights, and cannot decrypt."""

from collections import Counter
from collections.abc import Callable

from polynas.container import Container
from polynas.cores import usable_cores
from polynas.errors import InputError
from polynas.he.compiler.circuit import Linear
from polynas.he.compiler.plan import Operation
from polynas.he.program import Program
from polynas.he.runtime import ring, wire
from polynas.he.runtime.engine import Engine, Key
from polynas.he.runtime.evaluation import Evaluation, Keys
from polynas.he.runtime.fast_engine import ROWS_AT_ONCE, FastEngine
from polynas.he.runtime.parallel import Outcome, Tick, run_each
from polynas.he.runtime.plaintexts import Plaintexts
from polynas.he.runtime.seal import Scheme
from polynas.he.runtime.seal_engine import SealEngine

Progress = Callable[[float], None]  # the share that is done

_CONTAINER_BYTES = 2**16  # more than one has beside its blobs
_COPIES_OF_A_KEY = 2  # of its whole size, while it is checked and expanded
_PYTHON_BYTES = 2**28


class Host:
    def __init__(self, program: Program) -> None:
        self.plan, self.interface = program._plan, program._interface
        self.backbone = program._backbone
        self.scheme = scheme = Scheme(self.interface.parameters)
        is_fast = scheme.parameters.fits_the_kernels and ring.library() is not None
        self.engine: Engine = FastEngine(scheme) if is_fast else SealEngine(scheme)
        self.done = Counter[Operation]()  # for the last input
        self._key_primes = self.plan.key_primes()
        self._ciphertexts_in = self.plan.layouts[self.plan.steps[0]].ciphertexts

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
        each = wire.ciphertext_bytes(self.scheme, self.scheme.top)
        return self._ciphertexts_in * each + _CONTAINER_BYTES

    def prepare(self, memory: int, workers: int | None = None) -> float:
        """Keep the plaintexts that fit in `memory` beside the work, and return their share."""
        if not isinstance(engine := self.engine, FastEngine):
            return 0
        engine.ring.threads = workers or usable_cores()
        steps, room = self.plan.schedules, memory - self._working_bytes()
        # The last steps' plaintexts are the smallest, and take nearly as long to make again.
        for step in sorted(steps, key=self.plan.primes_before):
            assert isinstance(step, Linear)
            engine.keep(Plaintexts(self.plan, step, self.scheme), room)
        counts = self.plan.operations().items()
        limbs = sum(count * each.primes for each, count in counts if each.kind == "plaintext")
        return engine.kept_bytes / engine.limb_bytes(limbs) if limbs else 1

    def key_in(self, container: Container, step: int | None, key_id: str, name: str) -> Key:
        self.interface.require_own(container, key_id, name)
        if len(blobs := container.blobs) != 1:
            raise InputError(f"{name} does not hold one key.")
        return self.engine.key(blobs[0], step, self._key_primes[step], name)

    def inputs_in(self, container: Container, key_id: str | None, name: str) -> list[list[bytes]]:
        self.interface.require_own(container, key_id, name)
        blobs, each = container.blobs, self._ciphertexts_in
        if not blobs or len(blobs) % each:
            raise InputError(f"{name} does not hold whole inputs.")
        return [blobs[start : start + each] for start in range(0, len(blobs), each)]

    def run(
        self,
        container: Container,
        keys: Keys,
        key_id: str,
        name: str,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> tuple[bytes, list[Outcome]]:
        """The fast engine gives each input all `workers`, as threads. SEAL gives each a process."""
        inputs = self.inputs_in(container, key_id, name)
        total = len(inputs) * sum(len(each.plaintexts) for each in self.plan.schedules.values())

        def evaluate(blobs: list[bytes], tick: Tick) -> list[bytes]:
            evaluation = Evaluation(self.plan, self.engine, keys, tick)
            results = evaluation.run([self.engine.loaded(blob, name) for blob in blobs])
            self.done = evaluation.done
            return list(map(self.engine.saved, results))

        def report(plaintexts: int) -> None:
            if progress is not None:
                progress(plaintexts / max(total, 1))

        if isinstance(self.engine, FastEngine):
            self.engine.ring.threads, workers = workers or usable_cores(), 1
        outcomes = run_each(evaluate, inputs, workers, report)
        results = [blob for outcome in outcomes for blob in outcome.blobs]
        header = {"fingerprint": self.interface.fingerprint, "key_id": key_id}
        return Container.of_blobs("encrypted result", header, results).to_bytes(), outcomes

    def _working_bytes(self) -> int:
        """For the program, and for its widest step or a key that is being read."""
        widest = 0
        for step, schedule in self.plan.schedules.items():
            trees = (*schedule.baby_trees.values(), *schedule.giant_trees)
            polynomials = 2 * sum(len(each) + 3 for each in trees) + ROWS_AT_ONCE
            widest = max(widest, polynomials * self.plan.primes_before(step))
        maps = (x.map for step in self.plan.steps for x in getattr(step, "terms", ()))
        weights = sum(getattr(getattr(each, "kernel", None), "nbytes", 0) for each in maps)
        reading = _COPIES_OF_A_KEY * wire.key_bytes(self.scheme)
        return _PYTHON_BYTES + 2 * weights + max(4 * self.plan.ring_degree * widest, reading)
