"""What the scouts' times say about how large a network the time limit can train."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from search.study.records import Record
from workers.results import repeated_seconds
from workers.sharing.plans import Scouts

_FEWEST_SCOUTS = 4
_STANDARD_ERRORS = 2  # off the slope, so that noise alone seldom leaves out a size


class ScoutedPace(NamedTuple):
    """Seconds for a pass over the training samples. Without enough scouts, none."""

    fixed: float = 0
    per_flop: float = 0

    @classmethod
    def of(cls, records: Sequence[Record]) -> "ScoutedPace":
        timed = [
            (x.candidate.costs.flops, sum(map(repeated_seconds, x.history)) / part.passes)
            for x in records
            if isinstance(part := x.candidate.part, Scouts) and x.status == "complete"
        ]
        if len(timed) < _FEWEST_SCOUTS or len({flops for flops, _ in timed}) == 1:
            return cls()
        flops, seconds = np.array(timed).T
        (slope, _), covariance = np.polyfit(flops, seconds, 1, cov=True)
        slope = max(slope - _STANDARD_ERRORS * math.sqrt(covariance[0, 0]), 0)
        return cls(float(seconds.mean() - slope * flops.mean()), float(slope))

    def seconds(self, flops: float) -> float:
        return self.fixed + self.per_flop * flops

    def most_flops(self, seconds: float) -> float:
        return (seconds - self.fixed) / self.per_flop if self.per_flop else math.inf
