"""One trial as the database holds it, and the Pareto front of many."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import moocore

from search.space import Candidate
from search.space.goals import ACCURACY, COSTS, Goals
from workers.results import Epoch, Status


@dataclass(frozen=True)
class Record:
    number: int
    candidate: Candidate
    started: float  # seconds since 1970
    sampler_state: dict[str, int]
    status: Status = "running"
    history: tuple[Epoch, ...] = ()
    error: str | None = None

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
        costs = self.candidate.costs
        return {ACCURACY: self.accuracy, **{name: getattr(costs, name) for name in COSTS}}

    def changed(self, status: Status, history: Iterable[Epoch], error: str | None) -> "Record":
        return dataclasses.replace(self, status=status, history=tuple(history), error=error)


def pareto_front(records: Iterable[Record], goals: Goals) -> list[Record]:
    """The complete, feasible trials that no other beats, most accurate first."""
    eligible = [
        each for each in records if each.status == "complete" and not goals.objection(each.metrics)
    ]
    if not eligible:
        return []
    points = [[each.metrics[name] for name in goals.objectives] for each in eligible]
    maximise = [name == ACCURACY for name in goals.objectives]
    # moocore wants two objectives or more, and repeating one changes nothing.
    on_front = moocore.is_nondominated(
        [[*point, point[0]] for point in points],
        maximise=[*maximise, maximise[0]],
        keep_weakly=True,
    )
    front = [each for each, is_on in zip(eligible, on_front, strict=True) if is_on]
    return sorted(front, key=lambda each: (-(each.accuracy or 0), each.number))
