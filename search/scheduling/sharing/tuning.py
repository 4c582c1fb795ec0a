"""The last part: networks on the front go on alone, for as long as that pays."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from search.scheduling.retraining import spread_of
from search.scheduling.sharing.pace import ScoutedPace
from search.space.candidate import Candidate
from search.space.goals import Goals
from search.study.records import Record
from search.study.settings import pareto_front, settings_of
from workers.sharing.plans import Inherits

MOST_TUNED = 12  # at each length
_TRIES_TO_JUDGE = 4
_LEAST_GAIN = 0.002


def first_length(epochs: int) -> int:
    return max(round(epochs / 4), 1)


def next_tuning(
    heirs: Sequence[Record], goals: Goals, pace: ScoutedPace, seconds_left: float
) -> Candidate | None:
    """A spread of the front trains briefly. With a time limit, the best of those go on."""
    heirs = [each for each in heirs if not goals.objection(each.candidate.cost_metrics)]
    before = [each for each in heirs if each.candidate.weights != "tuned"]
    while front := [each.first for each in pareto_front(settings_of(before), goals)]:
        full, done = front[0].candidate.config.train.epochs, _own_epochs(front[0])
        if done and (seconds_left == math.inf or done >= full):
            return None
        epochs = 2 * done or first_length(full)
        begun = [each for each in heirs if _own_epochs(each) == epochs]
        if not _pays(begun, before):
            return None
        tuned = {each.candidate.config.identity for each in begun}
        # The spread grows one at a time, so that a deadline finds the whole front served.
        for count in range(1, min(len(front), MOST_TUNED) + 1) if len(begun) < MOST_TUNED else ():
            for each in spread_of(front, count, goals):
                ends_in_time = epochs * pace.seconds(each.candidate.costs.flops) <= seconds_left
                if ends_in_time and each.candidate.config.identity not in tuned:
                    return replace(each.candidate, part=Inherits(_source(each), epochs))
        before = [] if any(each.is_unfinished for each in begun) else begun
    return None


def _pays(after: Sequence[Record], before: Sequence[Record]) -> bool:
    scores = {each.candidate.config.identity: each.score or 0 for each in before}
    ended = (each for each in after if not each.is_unfinished)
    gains = [max((x.score or 0) - scores.get(x.candidate.config.identity, 1), -0.01) for x in ended]
    return len(gains) < _TRIES_TO_JUDGE or statistics.mean(gains) >= _LEAST_GAIN


def _own_epochs(record: Record) -> int:
    return part.epochs if isinstance(part := record.candidate.part, Inherits) else 0


def _source(record: Record) -> int:
    return part.source if isinstance(part := record.candidate.part, Inherits) else record.number
