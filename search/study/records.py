"""One trial as the database holds it, and the Pareto front of many."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

import moocore

from polynas.errors import InputError
from search.output.text import mean_and_spread
from search.space.candidate import Candidate
from search.space.goals import ACCURACY, SCORES, Goals, Metrics
from search.strategy.curves import Curve, State
from workers.results import Epoch, Report, Status, repeated_seconds

_FORMAT_1_PAUSE = "out of time"  # the error by which release 1 marked a paused trial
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
    seeds: tuple["Record", ...] = ()  # if it stands for a setting: all the trials of that
    behaviour: tuple[float, ...] = ()  # what a user's own code computed when it was trained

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
    def readings(self) -> list[tuple[int, float]]:
        """Each epoch that was validated, and its score."""
        scores = ((x["epoch"], cast(float | None, x.get(self.lead))) for x in self.history)
        return [(epoch, score) for epoch, score in scores if score is not None]

    @property
    def score(self) -> float | None:
        return self._latest.get(self.lead)

    @property
    def runs(self) -> list["Record"]:
        """The complete trials that it stands for."""
        return [each for each in self.seeds or [self] if each.status == "complete"]

    @property
    def broken(self) -> int:
        """How many of the trials that it stands for diverged or failed."""
        return sum(each.status not in _CURVE_STATES for each in self.seeds or [self])

    @property
    def spread(self) -> float | None:
        """The standard deviation of the score over seeds."""
        return mean_and_spread(each.score for each in self.runs)[1] if self.seeds else None

    @property
    def test_score(self) -> float | None:
        return self.tested.get(self.lead.replace("val_", "test_"))

    @property
    def _latest(self) -> Metrics:
        """A trial that broke has no scores, whatever it reached before."""
        if self.seeds and (runs := self.runs):
            return {x: mean_and_spread(run._latest.get(x) for run in runs)[0] for x in SCORES}
        is_sound = self.status in ("running", "complete", "stopped")
        validated = (x for x in reversed(self.history) if x["val_accuracy"] is not None)
        return cast(Metrics, next(validated, {})) if is_sound else {}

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
            is_paused=report.get("paused", report["error"] == _FORMAT_1_PAUSE),
        )

    def curve(self, goals: Goals | None = None, rungs: Sequence[int] = ()) -> Curve:
        """As the sampler and the stopping rule see it. Without `goals`, it has no costs."""
        train, done, validated = self.candidate.config.train, len(self.history), self.readings
        repeated = sum(map(repeated_seconds, self.history))
        return Curve(
            costs=log_costs(self.metrics, goals) if goals else (),
            state="paused" if self.is_paused else _CURVE_STATES.get(self.status, "broken"),
            progress=tuple(epoch / train.epochs for epoch, _ in validated),
            accuracies=tuple(accuracy for _, accuracy in validated),
            seconds=self.seconds,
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


def settings_of(records: Iterable[Record]) -> list[Record]:
    """Trials that differ only in their seed become one, under the first that is complete."""
    groups: dict[str | int, list[Record]] = {}
    for record in records:
        for each in record.seeds or [record]:
            groups.setdefault(each.candidate.setting or each.number, []).append(each)
    settings = []
    for group in groups.values():
        group.sort(key=lambda each: each.number)
        first = next((each for each in group if each.status == "complete"), group[0])
        settings.append(dataclasses.replace(first, seeds=tuple(group)) if group[1:] else first)
    return settings


def trial_numbers(settings: Iterable[Record]) -> set[int]:
    return {run.number for each in settings for run in each.runs}


def costs_in_order(record: Record, goals: Goals) -> list[float]:
    return [record.candidate.cost_metrics[name] or 0 for name in (*goals.costs, "params")]


def eligible_among(records: Iterable[Record], goals: Goals) -> list[Record]:
    """The complete settings within the constraints, the best first, and of equals the cheapest."""
    complete = (each for each in settings_of(records) if each.status == "complete")
    found = (each for each in complete if not goals.objection(each.metrics))
    return sorted(found, key=lambda x: (-(x.score or 0), *costs_in_order(x, goals), x.number))


def pareto_front(records: Iterable[Record], goals: Goals) -> list[Record]:
    """The eligible settings that no other beats, the best first."""
    if not (eligible := eligible_among(records, goals)):
        return []
    points = [[each.metrics[name] for name in goals.objectives] for each in eligible]
    maximise = [name in SCORES for name in goals.objectives]
    # moocore wants two objectives or more, and repeating one changes nothing.
    on_front = moocore.is_nondominated(
        [[*point, point[0]] for point in points],
        maximise=[*maximise, maximise[0]],
        keep_weakly=True,
    )
    return [each for each, is_on in zip(eligible, on_front, strict=True) if is_on]
