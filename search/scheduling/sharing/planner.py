"""Takes a search through its parts, and divides its time among them.

It decides from the records alone, so a search that was killed goes on where it was.
"""

import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from polynas.errors import RunError
from search.scheduling.scheduler import Proposal
from search.scheduling.sharing.pace import ScoutedPace
from search.scheduling.sharing.pools import Pool, pools_of
from search.scheduling.sharing.reading import Readings
from search.scheduling.sharing.scouting import Scouting
from search.scheduling.sharing.tuning import next_tuning
from search.space.candidate import Candidate
from search.space.kinds import kind_of
from search.space.space import Space
from search.space.survey import require_feasible
from search.study.records import Record
from workers.sharing.plans import Shares

# Each is a share of the time that is left when that part begins.
TIME_TO_SCOUT, TIME_TO_SHARE, TIME_TO_READ = 0.2, 0.58, 0.27
_TIMES_THE_EPOCHS, _MOST_TIMES_THE_EPOCHS = 2, 10  # without a time limit, and with one
_ATTEMPTS = 3
_ENOUGH_PASSES = 10  # of a shared training, where the space has more epochs
_SHARED_PASS = 1.25  # its time, beside that of a scout as large as its largest size


def shared_epochs(space: Space, epochs: int) -> int:
    """At most, where a network alone would have `epochs`."""
    times = _TIMES_THE_EPOCHS if space.settings.time is None else _MOST_TIMES_THE_EPOCHS
    return space.settings.shared_epochs or times * epochs


class Planner:
    def __init__(
        self, space: Space, samples: int, workers: int, deadline: float, earlier: int
    ) -> None:
        """`earlier` is how many trials there were before this launch."""
        self._space, self._workers, self._deadline = space, workers, deadline
        self._rng = random.Random(f"{space.settings.seed}/{earlier}")
        self._earlier = earlier
        self._scouting = Scouting(space, require_feasible(space), samples, self._rng)
        self._scout_until = math.inf
        if space.settings.time is not None:
            self._scout_until = deadline - (1 - TIME_TO_SCOUT) * space.settings.time
        self._readings: Readings | None = None
        self._read_until = math.inf

    @property
    def is_exhausted(self) -> bool:
        return self._readings is not None and self._readings.is_exhausted

    def plan(self, records: Sequence[Record]) -> list[Proposal]:
        """Empty if nothing can start until a trial ends."""
        scouts = [each for each in records if each.candidate.weights == "scout"]
        shared = [each for each in records if each.candidate.weights == "shared"]
        if any(each.is_unfinished for each in shared):
            return []
        if sources := [each for each in shared if each.status == "complete"]:
            if self._readings is None and (again := self._second_tries(shared)):
                return list(map(self._proposal, again))
            return list(filter(None, [self._next_heir(sources, records)]))
        if not shared and (scout := self._next_scout(scouts)):
            return [self._proposal(scout)]
        if any(each.is_unfinished for each in scouts):
            return []
        busy = sum(each.is_baseline and each.is_unfinished for each in records)
        trainings = self._shared_trainings(scouts, shared, max(self._workers - busy, 1))
        return list(map(self._proposal, trainings))

    def _next_scout(self, scouts: Sequence[Record]) -> Candidate | None:
        has_one = any(each.status == "complete" for each in scouts)
        is_late = has_one and time.monotonic() > self._scout_until
        if is_late or self._scouting.kinds <= (self._space.settings.kinds or self._workers):
            return None
        return self._scouting.next_scout(scouts)

    def _shared_trainings(
        self, scouts: Sequence[Record], broken: Sequence[Record], workers: int
    ) -> list[Candidate]:
        """Where those before have all diverged, the next best kinds get their turn."""
        # A failure in an earlier launch may have been put right.
        lately = [each for each in broken if each.number >= self._earlier]
        ruined = [
            x for x in broken if x.status == "diverged" or (x.status != "failed" and x in lately)
        ]
        lost = [kind_of(x.candidate.point) for x in ruined]
        # Without scouts nothing says which kind to leave out, so all wait for a worker.
        wanted = self._space.settings.kinds or (workers if scouts else self._workers)
        ranked = self._scouting.best_kinds(scouts, wanted)
        kinds = [each for each in ranked if kind_of(each.point) not in lost]
        if not kinds or len(lately) >= _ATTEMPTS * max(wanted, workers):
            last = [*scouts, *broken][-1]
            cause = str(last.error).rstrip(".")
            raise RunError(f"no weights could be shared. Trial {last.number}: {cause}.")
        kinds = kinds[:wanted]
        pools = pools_of(
            self._space, kinds, workers, self._rng, self._most_flops(kinds, scouts, workers)
        )
        seconds = self._seconds_for_each(len(pools), workers)

        def training(pool: Pool) -> Candidate:
            models = [each.config.model.model_dump(mode="json") for each in pool.members]
            passes = shared_epochs(self._space, (largest := pool.members[-1]).config.train.epochs)
            return replace(largest, part=Shares(models, passes, seconds, pool.most_flops))

        return list(map(training, pools))

    def _most_flops(self, kinds: list[Candidate], scouts: Sequence[Record], workers: int) -> float:
        """Each step trains a large size, so one too large for the time would starve all others."""
        if (seconds := self._seconds_for_each(len(kinds), workers)) is None:
            return math.inf
        epochs = kinds[0].config.train.epochs
        passes = min(epochs, shared_epochs(self._space, epochs), _ENOUGH_PASSES)
        return ScoutedPace.of(scouts).most_flops(seconds / passes / _SHARED_PASS)

    def _second_tries(self, shared: Sequence[Record]) -> list[Candidate]:
        """Or the sizes that they were to serve would be cut from a smaller network's weights."""
        tries = Counter(each.candidate.key for each in shared)
        failed = [x.candidate for x in shared if x.status == "failed"]
        again = [(x, x.part) for x in failed if tries[x.key] == 1 and isinstance(x.part, Shares)]
        seconds = self._seconds_for_each(max(len(again), 1), self._workers)
        return [replace(each, part=replace(part, seconds=seconds)) for each, part in again]

    def _seconds_for_each(self, trainings: int, workers: int) -> float | None:
        left = self._deadline - time.monotonic()
        return None if left == math.inf else TIME_TO_SHARE * left / math.ceil(trainings / workers)

    def _next_heir(self, sources: list[Record], records: Sequence[Record]) -> Proposal | None:
        if self._readings is None:
            self._readings = Readings(self._space, sources, records, self._rng)
            self._read_until = time.monotonic() + TIME_TO_READ * (self._deadline - time.monotonic())
        heirs = [x for x in records if x.candidate.weights in ("inherited", "tuned")]
        readings = sources + [each for each in heirs if each.candidate.weights == "inherited"]
        may_read = len(readings) - len(sources) < self._space.trials and not self.is_exhausted
        if may_read and time.monotonic() < self._read_until:
            if (reading := self._readings.propose(readings)) or not self.is_exhausted:
                return reading
            may_read = False
        if not may_read and any(each.is_unfinished for each in readings):
            return None
        pace, left = ScoutedPace.of(records), self._deadline - time.monotonic()
        if tuning := next_tuning(sources + heirs, self._space.goals, pace, left):
            return self._proposal(tuning)
        return self._readings.propose(readings) if may_read else None

    def _proposal(self, candidate: Candidate) -> Proposal:
        return Proposal(self._space.completed(candidate), {})
