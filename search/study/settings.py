"""Trials that differ only in their seed, taken together, and the Pareto front of many."""

import functools
from collections.abc import Iterable, Sequence

import moocore

from polynas.output.text import mean_and_spread
from search.space.goals import SCORES, Goals
from search.study.records import Record


class Setting:
    """By default it goes by its first complete trial. Most searches have one seed for each."""

    def __init__(self, trials: Sequence[Record], first: Record | None = None) -> None:
        self.trials = trials
        self.runs = [each for each in trials if each.status == "complete"]
        self.first = first = first or (self.runs or trials)[0]
        self.number, self.candidate, self.status = first.number, first.candidate, first.status
        self.is_baseline, self.has_seeds = first.is_baseline, len(trials) > 1

    @functools.cached_property
    def metrics(self) -> dict[str, float | None]:
        """With the mean of each score over the complete trials."""
        pooled = SCORES if self.runs[1:] else ()
        means = {x: mean_and_spread(run.metrics[x] for run in self.runs)[0] for x in pooled}
        return self.first.metrics | means

    @property
    def score(self) -> float | None:
        return self.metrics[self.first.lead]

    @property
    def spread(self) -> float | None:
        """The standard deviation of the score over seeds."""
        return mean_and_spread(each.score for each in self.runs)[1] if self.has_seeds else None

    @property
    def broken(self) -> int:
        """How many of its trials diverged or failed."""
        return sum(each.is_broken for each in self.trials)


def settings_of(records: Iterable[Record]) -> list[Setting]:
    groups: dict[str | int, list[Record]] = {}
    for record in records:
        groups.setdefault(record.candidate.setting or record.number, []).append(record)
    return list(map(Setting, groups.values()))


def by_trial(settings: Iterable[Setting]) -> dict[int, Setting]:
    return {trial.number: each for each in settings for trial in each.trials}


def trial_numbers(settings: Iterable[Setting]) -> set[int]:
    return {run.number for each in settings for run in each.runs}


def costs_in_order(setting: Setting, goals: Goals) -> list[float]:
    return [setting.metrics[name] or 0 for name in (*goals.costs, "params")]


def eligible_among(settings: Iterable[Setting], goals: Goals) -> list[Setting]:
    """The complete ones within the constraints, the best first, and of equals the cheapest."""
    found = (each for each in settings if each.runs and not goals.objection(each.metrics))
    return sorted(found, key=lambda x: (-(x.score or 0), *costs_in_order(x, goals), x.number))


def pareto_front(settings: Iterable[Setting], goals: Goals) -> list[Setting]:
    """The eligible ones that no other beats, the best first."""
    if not (eligible := eligible_among(settings, goals)):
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
