"""What an earlier search has to say about a point."""

from collections.abc import Sequence

import numpy as np

from search.space.dimensions import Point
from search.strategy.curves import Curve
from search.strategy.encoding import Encoder, Matrix
from search.strategy.kernel import Sites
from search.strategy.readings import Readings
from search.strategy.surrogate import Surrogate


class WarmStart:
    """Rates points from about 0 to 1. Its accuracies are never taken for this search's."""

    def __init__(self, encoder: Encoder, earlier: Sequence[tuple[Point, Curve]]) -> None:
        points, curves = zip(*earlier, strict=True)
        rows = encoder.encode(points)
        self._varied = np.ptp(rows, axis=0) > 0  # what it never varied must not blur its ratings
        sites = _sites(rows * self._varied)
        self._surrogate = Surrogate(encoder.column_keys)
        Readings(curves, sites.trend).teach(
            self._surrogate, sites._replace(trial=np.arange(len(points)))
        )
        known = self._surrogate.mean(sites)
        self._low, self._span = known.min(), np.ptp(known) or 1.0

    def __call__(self, rows: Matrix) -> Matrix:
        scores = self._surrogate.mean(_sites(rows * self._varied))
        return np.asarray((scores - self._low) / self._span)


def _sites(rows: Matrix) -> Sites:
    zeros = np.zeros(len(rows))
    return Sites(rows, rows[:, :0], zeros, np.full(len(rows), -1), zeros)
