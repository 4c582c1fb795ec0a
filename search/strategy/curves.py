"""What is known of each trial, and what the search has left."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

_SMALLEST_ERROR = 0.005  # keeps a perfect score finite

State = Literal["running", "paused", "complete", "stopped", "broken"]


class Budget(NamedTuple):
    """What a search has left."""

    seconds: float = math.inf
    workers: int = 1
    may_draw: bool = True


def score(accuracy: float) -> float:
    """Minus the log of the error, on which scale 98 to 99% is as far as 60 to 80%."""
    return -math.log(1 - accuracy + _SMALLEST_ERROR)


@dataclass(frozen=True)
class Curve:
    """What is known of a trial so far."""

    costs: tuple[float, ...]  # the objectives other than accuracy, on a log scale
    state: State = "running"
    progress: tuple[float, ...] = ()  # the share of its epochs done, at each validation
    accuracies: tuple[float, ...] = ()
    seconds: float = 0.0  # that it has trained
    full_seconds: float | None = None  # that all its epochs would take
    rungs: tuple[float, ...] = ()  # the shares of its epochs after which it may be paused

    @property
    def seconds_left(self) -> float:
        return max((self.full_seconds or 0) - self.seconds, 0)

    @property
    def next_rung(self) -> float:
        return next((each for each in self.rungs if each > self.progress[-1]), 1)

    @functools.cached_property
    def scores(self) -> tuple[float, ...]:
        return tuple(map(score, self.accuracies))

    def leads(self, others: Sequence["Curve"]) -> bool:
        """Whether it is ahead of where all that cost no more were, at its progress."""
        now = self.progress[-1]
        rivals = (x for x in others if x.progress and np.less_equal(x.costs, self.costs).all())
        return all(self.scores[-1] >= np.interp(now, x.progress, x.scores) for x in rivals)
