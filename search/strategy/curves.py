"""Learning curves, and where an unfinished one is likely to end."""

import bisect
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

_SMALLEST_ERROR = 0.005  # keeps a perfect score finite
_RECENT_TRIALS = 30  # gains drift as the search moves to better settings
_PRIOR_WEIGHT = 2  # in finished trials
_PRIOR_SPREAD = 0.07  # of the gain over a whole run, in score
_PRIOR_SLOPE = 0.5  # curves flatten, so about half of the momentum is kept
_SLOPE_WEIGHT = 0.1  # of that prior, in squared momentum
_DOUBT_IN_MOMENTUM = 0.8
_WEIGHT_OF_FALLS = 4
_LOOK_BACK = 0.7  # of the progress so far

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

    def score_at(self, progress: float) -> float:
        """At the latest validation up to `progress`, or else at the first."""
        return self.scores[self._index_at(progress)]

    def momentum_at(self, progress: float) -> float:
        """What the curve would still gain if it went on as it lately has, against log time."""
        now, then = self._index_at(progress), self._index_at(_LOOK_BACK * progress)
        if now == then:
            return 0.0
        pace = (self.scores[now] - self.scores[then]) / math.log(
            self.progress[now] / self.progress[then]
        )
        return -max(pace, 0) * math.log(self.progress[now])  # a dip is noise, not a trend

    def falls_up_to(self, progress: float) -> list[float]:
        """How much each validation lost on the one before, which shows how noisy they are."""
        scores = self.scores[: self._index_at(progress) + 1]
        return [max(before - after, 0) for before, after in itertools.pairwise(scores)]

    def _index_at(self, progress: float) -> int:
        return max(bisect.bisect(self.progress, progress + 1e-9) - 1, 0)

    def leads(self, others: Sequence["Curve"]) -> bool:
        """Whether it is ahead of where all that cost no more were, at its progress."""
        rivals = (each for each in others if each.progress and each.costs_no_more_than(self))
        return all(self.scores[-1] >= each.score_at(self.progress[-1]) for each in rivals)

    def costs_no_more_than(self, other: "Curve") -> bool:
        return all(ours <= theirs for ours, theirs in zip(self.costs, other.costs, strict=True))


class Forecast(NamedTuple):
    mean: float
    spread: float


class _Fit(NamedTuple):
    """The gain still to come, as a line in a curve's momentum."""

    intercept: float
    slope: float
    spread: float


class Forecaster:
    """Expects a curve to gain what finished ones with its momentum gained from the same point.

    Where early accuracy has said little about the end, the spread is wide. It is wider still for
    a curve that is climbing fast, which is what gives a slow starter its room.
    """

    def __init__(self, curves: Sequence[Curve]) -> None:
        self.finished = [each for each in curves if each.state == "complete"]
        self._recent = [each for each in curves if each.progress][-_RECENT_TRIALS:]
        self._fits: dict[float, _Fit] = {}

    def __call__(self, curve: Curve) -> Forecast:
        if curve.state == "complete":
            return Forecast(curve.scores[-1], 0.0)
        now = curve.progress[-1]
        if now not in self._fits:
            self._fits[now] = self._fit(now)
        fit, momentum = self._fits[now], curve.momentum_at(now)
        climb = fit.slope * momentum
        spread = math.hypot(fit.spread, _DOUBT_IN_MOMENTUM * climb)
        return Forecast(curve.scores[-1] + fit.intercept + climb, spread)

    def _fit(self, now: float) -> _Fit:
        recent = self.finished[-_RECENT_TRIALS:]
        pairs = [(x.momentum_at(now), x.scores[-1] - x.score_at(now)) for x in recent]
        momenta, gains = np.array(pairs or [(0.0, 0.0)]).T
        centred = momenta - momenta.mean()
        slope = (centred @ gains + _SLOPE_WEIGHT * _PRIOR_SLOPE) / (
            centred @ centred + _SLOPE_WEIGHT
        )
        misses = gains - slope * momenta
        prior = _PRIOR_WEIGHT * (_PRIOR_SPREAD * (1 - now)) ** 2
        variance = (prior + len(gains) * misses.var()) / (_PRIOR_WEIGHT + len(gains) - 1)
        # Finishers were kept for being steady, so alone they understate the noise.
        falls = np.array([x for each in self._recent for x in each.falls_up_to(now)] or [0.0])
        variance += _WEIGHT_OF_FALLS**2 * (falls**2).mean()
        return _Fit(float(misses.mean()), float(slope), math.sqrt(variance))
