"""A search's decisions: baselines first, and then draws that are stopped early or promoted."""

import math
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from search import late_imports
from search.scheduling.scheduler import Decision, Proposal, Scheduler, Work
from search.space.goals import usual_rungs
from search.space.space import Space
from search.strategy.curves import Budget, Curve, State
from search.study.records import Record

if TYPE_CHECKING:
    from search.scheduling.proposer import Proposer

# Trainings run slower than forecast at times, and each promotion takes a moment to choose.
_SHARE_OF_TIME_TO_PLAN = 0.87
FINISHERS_BEFORE_STOPPING = 3


class _Plan(NamedTuple):
    work: Work | None = None
    surplus: Collection[int] = ()  # the least promising of too many paused trials
    exhaustion: str | None = None


class SearchScheduler(Scheduler):
    """Planning takes up to a second, so it has a thread, and only that touches the `Proposer`."""

    def __init__(
        self,
        space: Space,
        records: Sequence[Record],
        deadline: float = math.inf,
        earlier: Sequence[Record] = (),
        *,
        has_ended: bool = False,
    ) -> None:
        """`earlier` is a warm start's trials. A search that `has_ended` promotes none by itself."""
        self._space, self._earlier, self.deadline = space, earlier, deadline
        super().__init__(space.baselines, records)
        self._records = {each.number: each for each in records}
        self._curves = {n: self._curve(each) for n, each in self._records.items()}
        self._drawn = len({each.candidate.key for each in records if not each.is_baseline})
        self._at_rungs: set[int] = set()  # their workers wait for a decision
        self._surplus: set[int] = set()
        self._workers = 1
        self._thread = ThreadPoolExecutor(1, "planner")
        self._proposer: Proposer | None = None
        self._planning: Future[_Plan] | None = None
        self._verdicts: dict[int, Future[bool]] = {}  # on whether to stop these trials
        self._chosen: Work | None = None
        self._has_news, self._has_ended = True, has_ended
        self.exhaustion: str | None = None

    @property
    def is_thinking(self) -> bool:
        return self._planning is not None

    @property
    def may_draw(self) -> bool:
        return not self.exhaustion and self._drawn < self._space.trials

    @property
    def unstarted(self) -> float:
        wanted = 0 if self.exhaustion else self._space.trials
        if wanted < math.inf:  # under a time limit alone, the space's size is no useful total
            wanted = min(wanted, self._space.size)
        return super().unstarted + max(wanted - self._drawn, 0)

    def next_work(self) -> Work | None:
        if self._first:
            return super().next_work()
        self._think()
        if self._chosen is None:
            return None if self.is_thinking else super().next_work()
        if self._is_at_rung(self._chosen):
            return None  # `decide` promotes it where it is
        work, self._chosen = self._chosen, None
        self._drawn += isinstance(work, Proposal)
        return work

    def decide(self, record: Record) -> Decision | None:
        number, rungs = record.number, self.rungs(record)
        if record.is_baseline:
            return Decision.CONTINUE
        if not rungs:
            return self._stop_or_continue(record)
        if len(record.history) not in rungs:
            return Decision.CONTINUE
        self._has_news |= number not in self._at_rungs
        self._at_rungs.add(number)
        self._think()
        is_chosen = self._chosen == number
        if self.is_thinking or (self._is_at_rung(self._chosen) and not is_chosen):
            return None
        self._at_rungs.remove(number)
        if not is_chosen:
            return Decision.STOP if number in self._surplus else Decision.PAUSE
        self._chosen, self._has_news = None, True
        return Decision.PROMOTE

    def observe(self, record: Record) -> None:
        before, self._has_ended = self._records.get(record.number), False
        self._has_news |= before is None or before.status != record.status
        self._records[record.number], self._curves[record.number] = record, self._curve(record)

    def rungs(self, record: Record) -> tuple[int, ...]:
        return self._space.settings.rungs(record.candidate.config.train.epochs)

    def given_up(self) -> list[int]:
        return [each for each in self._surplus if self._records[each].is_paused]

    def _resumes(self, record: Record) -> bool:
        # Whether to go on from a rung is the planner's choice.
        has_reading = bool(self.rungs(record)) and record.score is not None
        return record.is_unfinished and (
            record.is_baseline or not record.is_paused or not has_reading
        )

    def _curve(self, record: Record) -> Curve:
        return record.curve(self._space.goals, self.rungs(record))

    def _is_at_rung(self, work: Work | None) -> bool:
        return isinstance(work, int) and work in self._at_rungs

    def _stop_or_continue(self, record: Record) -> Decision | None:
        number, epochs = record.number, record.candidate.config.train.epochs
        is_due = record.score is not None and len(record.history) in usual_rungs(epochs)
        if not (self._space.stops_early and is_due):
            return Decision.CONTINUE
        # Only points of the space teach the model what is still to be gained.
        finishers = [
            x for x in self._records.values() if x.status == "complete" and x.candidate.point
        ]
        if len(finishers) < FINISHERS_BEFORE_STOPPING:
            return Decision.CONTINUE
        if number not in self._verdicts:
            known = tuple(self._records.values()), dict(self._curves)
            verdict = self._thread.submit(lambda: self._informed(*known).ours.is_hopeless(number))
            self._verdicts[number] = verdict
        if not self._verdicts[number].done():
            return None
        return Decision.STOP if self._verdicts.pop(number).result() else Decision.CONTINUE

    def _think(self) -> None:
        """Take the finished plan, or start one if anything has changed since the last."""
        if self._planning is not None and self._planning.done():
            plan, self._planning = self._planning.result(), None
            self._chosen, self._surplus = plan.work, set(plan.surplus)
            self.exhaustion = plan.exhaustion
            if isinstance(plan.work, int) and not self._records[plan.work].is_unfinished:
                self._chosen, self._has_news = None, True  # it was given up meanwhile
        if self.is_thinking or self._chosen is not None or not self._has_news:
            return
        self._has_news = False
        states: dict[int, State] = dict.fromkeys(self._at_rungs, "paused")
        states |= {each: "running" for each in self._first if isinstance(each, int)}
        if self._has_ended:  # a model that is fitted afresh may judge a close case otherwise
            states |= {n: "stopped" for n, each in self._curves.items() if each.state == "paused"}
        curves = self._curves | {n: replace(self._curves[n], state=x) for n, x in states.items()}
        running = sum(each.status == "running" for each in self._records.values())
        self._workers = max(self._workers, running)
        if self.may_draw or any(each.state == "paused" for each in curves.values()):
            seconds = _SHARE_OF_TIME_TO_PLAN * (self.deadline - time.monotonic())
            budget = Budget(seconds, self._workers, self.may_draw)
            records = tuple(self._records.values())
            self._planning = self._thread.submit(self._plan, records, curves, budget)

    def _informed(self, records: Collection[Record], curves: dict[int, Curve]) -> "Proposer":
        if (proposer := self._proposer) is None:
            with late_imports.ONE_AT_A_TIME:  # only now, so that baselines can train meanwhile
                from search.scheduling.proposer import Proposer
            proposer = self._proposer = Proposer(self._space, records, self._earlier)
        for record in records:
            proposer.observe(record, curves[record.number])
        return proposer

    def _plan(self, records: Collection[Record], curves: dict[int, Curve], budget: Budget) -> _Plan:
        proposer = self._informed(records, curves)
        work = proposer.propose(budget)
        surplus = proposer.ours.surplus(self._space.settings.max_paused, work)
        return _Plan(work, surplus, proposer.exhaustion)
