"""The loop: it seats the scheduler's work, records each report, and carries out the decision."""

import time
from collections import deque
from collections.abc import Callable

from polynas.errors import cause_of
from search.scheduling.scheduler import Decision, Proposal, Scheduler
from search.session.executor import Executor
from search.session.faults import Faults
from search.session.seating import Seat, Seating
from search.study.records import Record
from search.study.starts import StorageDownError
from search.study.store import Store
from workers.job import Job
from workers.results import Arrived, Died, Event, FailedOnGpu, Report, Reported, Status

MakeJob = Callable[[Record, tuple[dict[str, float], ...]], Job]

_PATIENCE, _PATIENCE_WHILE_THINKING = 0.1, 0.01  # seconds to wait for an event
_SECONDS_BETWEEN_TRIES = 3  # at storage that has failed
_CLOCK_PRECISION = 5  # seconds of the budget that a crash may forget


class Session:
    """One launch of a search or a finalize. It knows nothing of Ray, nor of which it is."""

    def __init__(
        self,
        scheduler: Scheduler,
        store: Store,
        on_change: Callable[[Record], None],
        warn: Callable[[str], None],
    ) -> None:
        self._scheduler, self._store = scheduler, store
        self._on_change, self._warn = on_change, warn
        self.faults = Faults(store.records, warn)
        self._queue: deque[int] = deque()  # trials that only lack a seat
        self._undecided: list[Seat] = []
        self._held_up: deque[tuple[float, Seat]] = deque()  # each with the time of its next try
        self._next_seating = 0.0

    @property
    def must_end(self) -> bool:
        return self._is_out_of_time or self.faults.repeated_failure is not None

    def wait_for_work(self) -> bool:
        """Return whether there is any."""
        while not self.must_end and self._has_work() and not self._queue:
            time.sleep(_PATIENCE_WHILE_THINKING)
        return bool(self._queue)

    def run(
        self, executor: Executor, make_job: MakeJob, is_interrupted: Callable[[], bool]
    ) -> None:
        self._executor, self._seating = executor, Seating(executor.devices, self._warn)
        while not self.must_end and (self._seating.seats or self._has_work()):
            if is_interrupted():
                raise KeyboardInterrupt
            self._fill_seats(make_job)
            is_waiting = self._scheduler.is_thinking or self._undecided
            patience = _PATIENCE_WHILE_THINKING if is_waiting else _PATIENCE
            for name, event in executor.events(patience):
                self._handle(self._seating.seats[name], event)
            self._carry_out_decisions()
            self._tidy_up()

    def close(self) -> None:
        """Pause what the deadline cut short. A larger budget continues it."""
        self._stop_what_is_given_up()
        self._store.note_time(min(time.monotonic(), self._scheduler.deadline))
        for record in list(self._store.records) if self._is_out_of_time else ():
            if record.status == "running":
                self._mark(record.number, "stopped", paused=True)
        if not self.must_end:
            self._store.note_end()

    @property
    def _is_out_of_time(self) -> bool:
        return time.monotonic() >= self._scheduler.deadline

    def _has_work(self) -> bool:
        """Now or soon. Finding out may add trials."""
        while not self._queue or self._scheduler.is_amid_a_plan:
            if (work := self._scheduler.next_work()) is None:
                break
            if isinstance(work, Proposal):
                self._changed(record := self._store.add(*work))
            elif (record := self._store.records[work]).is_paused:
                self._mark(work, "running")
            self._queue.append(record.number)
        return bool(self._queue) or self._scheduler.is_thinking

    def _fill_seats(self, make_job: MakeJob) -> None:
        if time.monotonic() < self._next_seating:
            return
        smallest = (
            min(self._executor.devices.smallest_share, 1) if self._scheduler.is_reading else None
        )
        while self._seating.has_room(smallest) and self._has_work() and self._queue:
            record = self._store.records[self._queue[0]]
            if (seat := self._seating.admit(record)) is None:
                return
            try:
                job = make_job(record, self._executor.devices.resources(seat.share))
            except StorageDownError as error:
                del self._seating.seats[seat.name]
                self.faults.note_obstacle(record.number, str(error))
                self._next_seating = time.monotonic() + _SECONDS_BETWEEN_TRIES
                return
            self._queue.popleft()
            self._executor.start(seat.name, job)

    def _handle(self, seat: Seat, event: Event) -> None:
        match event:
            case Arrived(gpus):
                seat.gpus = frozenset(gpus)
                if seat.is_idle:
                    self._queue.append(seat.trial)
                else:
                    self._executor.proceed(seat.name)
            case Reported(report):
                self._on_report(seat, report)
            case FailedOnGpu():
                self._on_gpu_failure(seat, event)
            case Died():
                self._on_death(seat, event)

    def _on_report(self, seat: Seat, report: Report) -> None:
        self.faults.pass_on_notices(report)
        if self.faults.is_held_up(seat.trial, report):
            self._held_up.append((time.monotonic() + _SECONDS_BETWEEN_TRIES, seat))
            return
        self._seating.quarantine.worked(seat.trial, seat.gpus)
        if self._record(seat.trial, report).status == "running":
            self._undecided.append(seat)
        else:
            self._vacate(seat)

    def _on_gpu_failure(self, seat: Seat, failure: FailedOnGpu) -> None:
        report, gpus = failure
        self.faults.pass_on_notices(report)
        self._vacate(seat, reuse=False)
        cause = cause_of(report["error"])
        if self._seating.quarantine.failed(seat.trial, gpus, f"{cause}."):
            self._warn(
                f"Trial {seat.trial} failed on {min(gpus)}, and is tried on another: {cause}."
            )
            self._queue.append(seat.trial)
        else:
            self._record(seat.trial, report)

    def _on_death(self, seat: Seat, death: Died) -> None:
        del self._seating.seats[seat.name]
        if seat.gpus and not death.out_of_memory:
            cause = f"Their worker dies: {death.cause}"
            self._seating.quarantine.failed(seat.trial, seat.gpus, cause)
        if reason := self.faults.reason_to_give_up(seat.trial, death):
            self._mark(seat.trial, "out_of_memory" if death.out_of_memory else "failed", reason)
        else:
            self._queue.append(seat.trial)

    def _carry_out_decisions(self) -> None:
        undecided, self._undecided = self._undecided, []
        for seat in undecided:
            match decision := self._scheduler.decide(self._store.records[seat.trial]):
                case None:
                    self._undecided.append(seat)
                case Decision.CONTINUE | Decision.PROMOTE:
                    self._executor.proceed(seat.name)
                case Decision.STOP | Decision.PAUSE:
                    self._mark(seat.trial, "stopped", paused=decision is Decision.PAUSE)
                    self._vacate(seat)

    def _stop_what_is_given_up(self) -> None:
        for trial in self._scheduler.given_up():
            self._mark(trial, "stopped")

    def _tidy_up(self) -> None:
        self._stop_what_is_given_up()
        while self._held_up and self._held_up[0][0] <= time.monotonic():
            self._executor.proceed(self._held_up.popleft()[1].name)
        for seat in self._seating.needless(self._has_work):
            self._vacate(seat)
        self._store.note_time(time.monotonic(), _CLOCK_PRECISION)

    def _vacate(self, seat: Seat, *, reuse: bool = True) -> None:
        del self._seating.seats[seat.name]
        self._executor.stop(seat.name, reuse=reuse)

    def _mark(
        self, trial: int, status: Status, error: str | None = None, *, paused: bool = False
    ) -> None:
        history = list(self._store.records[trial].history)
        self._record(trial, Report(status=status, history=history, error=error, paused=paused))

    def _record(self, trial: int, report: Report) -> Record:
        before, record = self._store.records[trial], self._store.update(trial, report)
        self.faults.note(before, record)
        self._changed(record)
        return record

    def _changed(self, record: Record) -> None:
        self._scheduler.observe(record)
        self._on_change(record)
