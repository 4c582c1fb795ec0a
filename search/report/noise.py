"""Whether one setting's lead over another is more than chance."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Lead(NamedTuple):
    size: float
    margin: float | None  # half of its 95% interval, if that is known

    @property
    def is_noise(self) -> bool:
        return self.margin is not None and abs(self.size) <= self.margin


def lead_of(ours: Sequence[float], theirs: Sequence[float], samples: float | None) -> Lead:
    """By Welch's test over seeds. With one seed, by what that many samples can tell apart."""
    from scipy.special import stdtrit

    size = statistics.mean(ours) - statistics.mean(theirs)
    parts = [(statistics.variance(x) / len(x), len(x) - 1) for x in (ours, theirs) if x[1:]]
    if len(parts) == 2 and (variance := sum(part for part, _ in parts)):
        freedom = variance**2 / sum(part**2 / count for part, count in parts)
        return Lead(size, float(stdtrit(freedom, 0.975)) * math.sqrt(variance))
    if not samples:
        return Lead(size, None)
    middle = statistics.mean([*ours, *theirs])
    return Lead(size, 1.96 * math.sqrt(2 * middle * (1 - middle) / samples))
