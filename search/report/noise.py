"""Whether one setting's lead over another is more than chance."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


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


def luck_of_the_best(scores: Sequence[Sequence[float]]) -> float | None:
    """How much of the best trial's score is chance. Each has one for each part of the samples.

    The best on all other parts is scored on each part in turn, where its luck does not help it.
    """
    # An earlier launch with another objective may have had other parts.
    table = np.array([each for each in scores if len(each) == len(scores[-1]) > 1])
    if len(table) < 2:
        return None
    winners = (table.sum(axis=1, keepdims=True) - table).argmax(axis=0)
    return max(float(table.mean(axis=1).max() - table[winners, range(len(winners))].mean()), 0)
