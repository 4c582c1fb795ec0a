"""Times a few steps of a training, to estimate the whole."""

import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workers.loop import Training

_MOST_STEPS = 30


class Pace(NamedTuple):
    """In seconds."""

    start: float
    trained_sample: float
    judged_sample: float
    checkpoint: float


def pace_of(training: Training, seconds: float) -> Pace:
    """It takes about that long, and leaves the training good for nothing else."""
    setup, size = training.speed_up(), min(training.config.train.batch_size, len(training.rows))
    every, training.rows = training.rows, training.rows[:size]
    # The first is slow, while the libraries choose their kernels.
    first, second = (_seconds(training.take_steps) for _ in range(2))
    steps = min(max(int(seconds / 2 / second), 1), _MOST_STEPS)
    rows = training.rows = np.resize(every, steps * size)
    step = _seconds(training.take_steps) / steps
    training.scorer.answers(rows[:size])
    judged = _seconds(lambda: training.scorer.answers(rows)) / len(rows)
    saved = _seconds(lambda: training.checkpoint().to_bytes())
    return Pace(setup + max(first - step, 0), step / size, judged, saved)


def _seconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, number=1)
