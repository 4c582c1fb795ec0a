"""One trial as the database holds it, and the Pareto front of many."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import moocore

from polynas.errors import InputError
from search.space.candidate import Candidate
from search.space.goals import ACCURACY, Goals, Metrics
from search.strategy.curves import Curve, State
from workers.results import Epoch, Report, Status

_FORMAT_1_PAUSE = "out of time"  # the error by which release 1 marked a paused trial
_WORK_OF_A_SMALL_EPOCH = 0.5
_CURVE_STATES: dict[Status, State] = {
    "running": "running",
    "complete": "complete",
    "stopped": "stopped",
}


@dataclass(frozen=True)
class Record:
    number: int
    candidate: Candidate
    started: float  # seconds since 1970
    sampler_state: dict[str, int]
    status: Status = "running"
    history: tuple[Epoch, ...] = ()
    error: str | None = None
    test_accuracy: float | None = None  # only of a final training
    is_paused: bool = False  # stopped, but with a checkpoint from which it may go on

    @property
    def is_unfinished(self) -> bool:
        return self.status == "running" or self.is_paused

    @property
    def is_baseline(self) -> bool:
        return self.candidate.baseline is not None

    @property
    def seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.history)

    @property
    def accuracy(self) -> float | None:
        """The latest. A trial that broke has none, whatever it reached before."""
        if self.status not in ("running", "complete", "stopped"):
            return None
        measured = (epoch["val_accuracy"] for epoch in reversed(self.history))
        return next((each for each in measured if each is not None), None)

    @property
    def metrics(self) -> dict[str, float | None]:
        tested = {} if self.test_accuracy is None else {"test_accuracy": self.test_accuracy}
        return {ACCURACY: self.accuracy, **tested, **self.candidate.cost_metrics}

    def reported(self, report: Report) -> "Record":
        return dataclasses.replace(
            self,
            status=report["status"],
            history=tuple(report["history"]),
            error=report["error"],
            test_accuracy=report.get("test_accuracy"),
            is_paused=report.get("paused", report["error"] == _FORMAT_1_PAUSE),
        )

    def curve(self, goals: Goals | None = None, rungs: Sequence[int] = ()) -> Curve:
        """As the sampler and the stopping rule see it. Without `goals`, it has no costs."""
        train, done = self.candidate.config.train, len(self.history)
        validated = [(x["epoch"], a) for x in self.history if (a := x["val_accuracy"]) is not None]

        def work(epochs: int) -> float:
            return epochs - (1 - _WORK_OF_A_SMALL_EPOCH) * min(epochs, train.small_epochs)

        return Curve(
            costs=log_costs(self.metrics, goals) if goals else (),
            state="paused" if self.is_paused else _CURVE_STATES.get(self.status, "broken"),
            progress=tuple(epoch / train.epochs for epoch, _ in validated),
            accuracies=tuple(accuracy for _, accuracy in validated),
            seconds=self.seconds,
            full_seconds=self.seconds * work(train.epochs) / work(done) if done else None,
            rungs=tuple(epoch / train.epochs for epoch in rungs),
        )


def numbered(records: Sequence[Record], trial: int) -> Record:
    if not 0 <= trial < len(records):
        known = f"trials 0 to {len(records) - 1}" if records else "no trials yet"
        raise InputError(f"--trial {trial}: this search has {known}.")
    return records[trial]


def log_costs(metrics: Metrics, goals: Goals) -> tuple[float, ...]:
    costs = {name: metrics[name] or 0.0 for name in goals.costs}
    return tuple(x if name == "log2_degree" else math.log(x + 1e-3) for name, x in costs.items())


def eligible_among(records: Iterable[Record], goals: Goals) -> list[Record]:
    """The complete trials within the constraints, most accurate first."""
    found = (x for x in records if x.status == "complete" and not goals.objection(x.metrics))
    return sorted(found, key=lambda each: (-(each.accuracy or 0), each.number))


def pareto_front(records: Iterable[Record], goals: Goals) -> list[Record]:
    """The eligible trials that no other beats, most accurate first."""
    if not (eligible := eligible_among(records, goals)):
        return []
    points = [[each.metrics[name] for name in goals.objectives] for each in eligible]
    maximise = [name == ACCURACY for name in goals.objectives]
    # moocore wants two objectives or more, and repeating one changes nothing.
    on_front = moocore.is_nondominated(
        [[*point, point[0]] for point in points],
        maximise=[*maximise, maximise[0]],
        keep_weakly=True,
    )
    return [each for each, is_on in zip(eligible, on_front, strict=True) if is_on]
