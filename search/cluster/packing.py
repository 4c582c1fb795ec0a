"""How many trials like a given one have room on a GPU."""

from search.space.candidate import Candidate

MOST_ON_A_GPU = 4
# Multiply-adds in one batch. Below these a step takes a few milliseconds on a data-centre GPU, and
# most of that is the host's. They are estimates: no GPU has been at hand to measure them.
_TRIALS_BELOW = ((MOST_ON_A_GPU, 5e9), (2, 15e9))


def trials_per_gpu(candidate: Candidate) -> int:
    work = candidate.costs.flops * candidate.config.train.batch_size
    return next((count for count, limit in _TRIALS_BELOW if 0 < work < limit), 1)
