"""One trial as the database holds it."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from polynas.errors import InputError
from search.space.candidate import Candidate
from search.space.goals import ACCURACY, SCORES, Goals, Metrics
from search.strategy.curves import Curve, State
from workers.results import Epoch, Report, Status, repeated_seconds
from workers.sharing.plans import Inherits, Shares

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
    tested: Metrics = field(default_factory=dict)  # only of a final training, such as test_f1
    is_paused: bool = False  # stopped, but with a checkpoint from which it may go on
    lead: str = ACCURACY  # the score by which its search judges it
    behaviour: tuple[float, ...] = ()  # what a user's own code computed when it was trained

    @property
    def is_unfinished(self) -> bool:
        return self.status == "running" or self.is_paused

    @property
    def is_broken(self) -> bool:
        return self.status not in _CURVE_STATES

    @property
    def is_baseline(self) -> bool:
        return self.candidate.baseline is not None

    @property
    def can_inherit(self) -> bool:
        """Whether its weights can be cut from shared ones again."""
        return self.status == "complete" and isinstance(self.candidate.part, Shares | Inherits)

    @property
    def epochs(self) -> int:
        """That it has trained for."""
        return self.history[-1]["epoch"] if self.history else 0

    @property
    def seconds(self) -> float:
        return sum(epoch["seconds"] for epoch in self.history)

    @property
    def readings(self) -> list[tuple[int, float]]:
        """Each epoch that was validated, and its score."""
        scores = ((x["epoch"], cast(float | None, x.get(self.lead))) for x in self.history)
        return [(epoch, score) for epoch, score in scores if score is not None]

    @property
    def score(self) -> float | None:
        return self._latest.get(self.lead)

    @property
    def test_score(self) -> float | None:
        return self.tested.get(self.lead.replace("val_", "test_"))

    @property
    def _latest(self) -> Metrics:
        """A trial that broke has no scores, whatever it reached before."""
        validated = (x for x in reversed(self.history) if x["val_accuracy"] is not None)
        return {} if self.is_broken else cast(Metrics, next(validated, {}))

    @property
    def metrics(self) -> dict[str, float | None]:
        scores = dict(zip(SCORES, map(self._latest.get, SCORES), strict=True))
        return {**scores, **self.tested, **self.candidate.cost_metrics}

    def reported(self, report: Report) -> "Record":
        return dataclasses.replace(
            self,
            status=report["status"],
            history=tuple(report["history"]),
            error=report["error"],
            tested={k: cast(float, x) for k, x in report.items() if k.startswith("test_")},
            behaviour=tuple(report.get("behaviour", ())),
            is_paused=report.get("paused", False),
        )

    def curve(self, goals: Goals | None = None, rungs: Sequence[int] = ()) -> Curve:
        """As the sampler sees it. Without `goals`, it has no costs."""
        train, done, validated = self.candidate.config.train, len(self.history), self.readings
        repeated = sum(map(repeated_seconds, self.history))
        if self.candidate.part is not None:  # it is read once, and all take about as long
            train, done = train.changed(epochs=1), 0
            validated = [(1, score) for _, score in validated[-1:]]
        return Curve(
            costs=log_costs(self.metrics, goals) if goals else (),
            state="paused" if self.is_paused else _CURVE_STATES.get(self.status, "broken"),
            progress=tuple(epoch / train.epochs for epoch, _ in validated),
            accuracies=tuple(accuracy for _, accuracy in validated),
            seconds=self.seconds if done else 0,
            full_seconds=self.seconds + repeated * (train.work(train.epochs) / train.work(done) - 1)
            if done
            else None,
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
