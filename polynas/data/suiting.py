"""What rare classes and small sets call for: another score, balanced batches, and folds."""

import numpy as np

from polynas.data.dataset import Dataset
from polynas.metrics import effective_samples

ENOUGH_SAMPLES = 200  # to validate on. With fewer, 7 points of accuracy can be luck.
_ENOUGH_IF_GIVEN = 100
_IMBALANCE = 3  # of the largest class over the smallest
_MOST_SAMPLES_TO_FOLD = 5000  # beyond that, training each network several times is too expensive


def imbalance(dataset: Dataset) -> str | None:
    """In words, if the classes are so unequal that a network gains by ignoring one."""
    counts = dataset.counts(dataset.rows.distinct(dataset.given["train"]))
    largest = int(counts.argmax())
    smallest = int(np.where(counts > 0, counts, counts[largest]).argmin())
    if counts[largest] < _IMBALANCE * counts[smallest]:
        return None
    return (
        f"'{dataset.classes[largest]}' has {counts[largest]:,} samples "
        f"and '{dataset.classes[smallest]}' has {counts[smallest]:,}"
    )


def folds_for(dataset: Dataset, quality: str) -> int | None:
    """How many, if one validation split is too small to tell networks apart by `quality`."""
    train, val, _ = dataset.splits
    worth, pool = effective_samples(dataset.counts(val).tolist(), quality), np.r_[train, val]
    # A given split may keep apart what folds would mix, such as two hospitals.
    is_given = {"val", "test"} <= dataset.given.keys()
    if (
        worth >= (_ENOUGH_IF_GIVEN if is_given else ENOUGH_SAMPLES)
        or len(pool) > _MOST_SAMPLES_TO_FOLD
    ):
        return None
    # Three validate as many samples as five in half the time, but each learns from fewer.
    wanted = 5 if len(pool) < 5 * ENOUGH_SAMPLES else 3
    folds = min(wanted, len(np.unique(dataset.rows.units(pool)[pool])))
    return folds if folds > 1 else None
