"""How many of a space's trials should share a GPU."""

import random

from search.space.space import Space
from search.space.survey import Survey, points_to_try

_DRAWS = 24
# Multiply-adds in one batch. Below these a step takes a few milliseconds on a data-centre GPU, and
# most of that is the host's. They are estimates: no GPU has been at hand to measure them.
_TRIALS_BELOW = ((4, 5e9), (2, 15e9))


def trials_per_gpu(space: Space) -> int:
    """By the largest networks that it draws, since any two may meet on one card."""
    found = Survey(space)
    for point in points_to_try(space, _DRAWS, random.Random(0)):
        found.visit(point)
    candidates = [*(found.feasible or found.built), *space.baselines]
    work = max((each.costs.flops * each.config.train.batch_size for each in candidates), default=0)
    return next((count for count, limit in _TRIALS_BELOW if 0 < work < limit), 1)
