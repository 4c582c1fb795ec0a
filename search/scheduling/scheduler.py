"""What a session asks: what to train next, and what a trial should do after each report."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from search.space.candidate import Candidate
from search.study.records import Record
from workers.sharing.plans import Part

_ATTEMPTS = 3  # at a config that fails, one in each launch


class Decision(Enum):
    CONTINUE = auto()
    STOP = auto()  # for good
    PAUSE = auto()  # its checkpoint is kept, and `next_work` may name it later
    PROMOTE = auto()  # from the rung that it has reached, to the next


class Proposal(NamedTuple):
    candidate: Candidate
    sampler_state: dict[str, int]  # what the sampler needs back after a restart


Work = Proposal | int  # a new trial, or the number of one that goes on from its checkpoint


class Scheduler:
    """Trains each of `planned` to its end. That is all of a finalize, and a search adds to it.

    No method may keep the loop waiting. While it `is_thinking`, None means "ask again".
    """

    deadline = math.inf  # by `time.monotonic()`

    def __init__(self, planned: Iterable[Candidate], records: Sequence[Record]) -> None:
        attempts = Counter(each.candidate.key for each in records)
        new = {each.key: each for each in planned if each.key not in attempts}
        self._first: deque[Work] = deque(each.number for each in records if self._resumes(each))
        self._first += (Proposal(each, {}) for each in new.values())
        # What failed goes last, since its cause may have been put right.
        latest = {each.candidate.key: each for each in records}.values()
        failed = (each.candidate for each in latest if each.status == "failed")
        self._last = deque(Proposal(each, {}) for each in failed if attempts[each.key] < _ATTEMPTS)

    @property
    def is_thinking(self) -> bool:
        return False

    @property
    def is_reading(self) -> bool:
        """Whether its next work may need one device only, however many a training takes."""
        return False

    @property
    def is_amid_a_plan(self) -> bool:
        """Whether its next work belongs with the last, and a later launch could not know of it."""
        return False

    @property
    def unstarted(self) -> float:
        """How many trials are still to be added, at most."""
        return sum(isinstance(each, Proposal) for each in self._first) + len(self._last)

    def next_work(self) -> Work | None:
        return next((each.popleft() for each in (self._first, self._last) if each), None)

    def decide(self, record: Record) -> Decision | None:
        """For a running trial that has just reported."""
        return Decision.CONTINUE

    def observe(self, record: Record) -> None:
        """A trial was added, has reported or has ended."""

    def rungs(self, record: Record) -> tuple[int, ...]:
        """The epochs after which it may be paused."""
        return ()

    def part_of(self, record: Record) -> Part | None:
        """For a trial that is about to start or to go on."""
        return record.candidate.part

    def given_up(self) -> list[int]:
        """Paused trials that are to be stopped for good."""
        return []

    def _resumes(self, record: Record) -> bool:
        """Whether it goes first, as what an earlier launch left unfinished."""
        return record.is_unfinished
