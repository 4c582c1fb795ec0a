"""Learning curves as the model takes them: a few readings of each, all on the final scale."""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import NDArray

from search.strategy.curves import Curve
from search.strategy.encoding import Matrix
from search.strategy.kernel import Sites
from search.strategy.surrogate import Surrogate

# The model's time grows with the cube of its readings.
_MOST_TRIALS, _MOST_EARLIER_READINGS = 300, 150
_READINGS_OF_A_TRIAL = 4
_STEP_BACK = 0.65  # of its progress, from one of a trial's readings to the one before


class Readings:
    """`curves` must have at least one reading among them."""

    def __init__(self, curves: Sequence[Curve], costs: Matrix) -> None:
        self._curves = curves
        read = [n for n, each in enumerate(curves) if each.progress and each.state != "broken"]
        self._lags = _mean_lags([curves[each] for each in read[-_MOST_TRIALS:]])
        latest = np.array([self._shifted(curves[each], -1) for each in read])
        self._median = np.median(latest)
        self._knee = latest.max() - self._median or 1.0
        self._worst = self.squashed(latest.min()) - self._knee / 2
        best_first = [read[n] for n in np.lexsort((-latest, pareto_ranks(costs[read], latest)))]
        still_open = [each for each in read if curves[each].state in ("running", "paused")]
        self._taken = list(dict.fromkeys([*still_open, *_thinned(best_first)]))

    def squashed(self, scores: Matrix) -> Matrix:
        """A few disasters would set the scale, and hide the differences among the good."""
        shortfall = np.maximum(self._median - scores, 0)
        return np.asarray(scores + shortfall - self._knee * np.log1p(shortfall / self._knee))

    def teach(self, surrogate: Surrogate, sites: Sites) -> None:
        """`sites` has one for each curve. A trial that broke counts as worse than any other."""
        curves = self._curves
        earlier = [(trial, at) for trial in self._taken for at in _earlier(curves[trial])]
        read = [*((trial, -1) for trial in self._taken), *earlier[:_MOST_EARLIER_READINGS]]
        broken = [n for n, each in enumerate(curves) if each.state == "broken"][
            -_MOST_TRIALS // 3 :
        ]
        scores = self.squashed(np.array([self._shifted(curves[trial], at) for trial, at in read]))
        progress = np.array(
            [*(curves[trial].progress[at] for trial, at in read), *[1] * len(broken)]
        )
        surrogate.fit(
            sites.take([*(trial for trial, _ in read), *broken]).at(progress),
            np.append(scores, [self._worst] * len(broken)),
            doubted=np.append(scores < self._median, np.zeros(len(broken), bool)),
        )

    def _shifted(self, curve: Curve, at: int) -> float:
        return float(curve.scores[at] + np.interp(curve.progress[at], *self._lags))


def pareto_ranks(costs: Matrix, scores: Matrix) -> NDArray[np.int64]:
    # moocore wants two objectives or more, and repeating one changes nothing.
    points = np.c_[costs, -scores] if costs.size else np.c_[-scores, -scores]
    ranks = np.asarray(moocore.pareto_rank(points))
    return np.asarray(ranks - ranks.min())


def _mean_lags(curves: Sequence[Curve]) -> tuple[Matrix, Matrix]:
    """What is still to be gained after each progress, going by the trials that went further."""
    grid = np.unique(np.concatenate([each.progress for each in curves]))
    steps = np.diff([np.interp(grid, x.progress, x.scores, np.nan, np.nan) for x in curves])
    gains = np.nansum(steps, axis=0) / np.maximum(np.isfinite(steps).sum(axis=0), 1)
    return grid, np.append(np.cumsum(gains[::-1])[::-1], 0)


def _earlier(curve: Curve) -> list[int]:
    taken = [-1]
    for at in reversed(range(len(curve.progress))):
        if curve.progress[at] <= _STEP_BACK * curve.progress[taken[-1]]:
            taken.append(at)
    return taken[1:_READINGS_OF_A_TRIAL]


def _thinned(best_first: list[int]) -> list[int]:
    """The best half of the trials that there is room for, and an even sample of the rest."""
    best, rest = best_first[: (half := _MOST_TRIALS // 2)], best_first[half:]
    return best + rest[:: 1 + len(rest) // half]
