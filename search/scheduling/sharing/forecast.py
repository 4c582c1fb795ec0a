"""How much work a search with shared weights is, for `check --estimate`."""

import random
from typing import NamedTuple

from polynas.data.dataset import Dataset
from search.scheduling.sharing.planner import (
    TIME_TO_READ,
    TIME_TO_SCOUT,
    TIME_TO_SHARE,
    shared_epochs,
)
from search.scheduling.sharing.scouting import Scouting
from search.scheduling.sharing.tuning import MOST_TUNED, first_length
from search.space.candidate import Candidate
from search.space.kinds import kind_of
from search.space.space import Space
from workers.pace import Pace

SHARE_FOR_READING = (1 - TIME_TO_SCOUT) * (1 - TIME_TO_SHARE) * TIME_TO_READ  # of a time limit
_SIZE_OF_A_SCOUT, _SIZE_OF_A_STEP = 0.6, 3  # beside the mean network
_SAMPLES_BESIDE_VALIDATION = 4000  # for a network's statistics and its guard
_SECONDS_TO_CHOOSE = 0.4


class SharingWork(NamedTuple):
    """In seconds of one worker."""

    trainings: float  # all of them: the scouts, the shared ones and the tunings
    reading: float  # one
    networks: float  # that there are to read


def sharing_work(
    space: Space, example: Candidate, pace: Pace, dataset: Dataset, workers: int
) -> SharingWork:
    train, limit, folds = example.config.train, example.config.data.train_per_class, dataset.folds
    samples = dataset.training_samples(limit)
    epoch = len(folds) * samples * pace.trained_sample * train.work(train.epochs) / train.epochs
    judged = len(dataset.splits.val) + min(_SAMPLES_BESIDE_VALIDATION, 4 * samples)
    reading = len(folds) * (pace.start + judged * pace.judged_sample) + _SECONDS_TO_CHOOSE
    scouting = Scouting(space, example, samples, random.Random(0))
    kinds = min(space.settings.kinds or workers, scouting.kinds)
    scouts = scouting.planned if scouting.kinds > kinds else []
    shared = max(kinds, workers) * shared_epochs(space, train.epochs) * _SIZE_OF_A_STEP
    epochs = _SIZE_OF_A_SCOUT * sum(scouts) + shared + MOST_TUNED * first_length(train.epochs)
    sizes = space.narrowed(kind_of(example.point)).size
    return SharingWork(
        epochs * epoch + (len(scouts) + MOST_TUNED) * reading, reading, kinds * sizes
    )
