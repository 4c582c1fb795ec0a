"""What someone should know of their data before they believe a figure from it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from polynas.data.dataset import Dataset
from polynas.text import counted, first_few

_IMBALANCE = 3  # of the largest class over the smallest
_FEW_SAMPLES, _FEW_OF_A_CLASS = 200, 10
_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


def cautions(dataset: Dataset, *, heeds_imbalance: bool = False) -> list[str]:
    return [
        *dataset.source.remarks,
        *dataset.decoded.warnings,
        *leaks(dataset),
        *_copies(dataset),
        *(() if heeds_imbalance else _imbalance(dataset)),
        *_scarcity(dataset),
    ]


def leaks(dataset: Dataset) -> Iterator[str]:
    """In the splits that came with the data."""
    decoded = dataset.decoded
    given = [each for each in _SPLIT_NAMES if each in decoded.splits]
    for first, second in itertools.combinations(given, 2):
        earlier, later = decoded.splits[first], decoded.splits[second]
        first, second = _SPLIT_NAMES[first], _SPLIT_NAMES[second]
        if copies := int(np.isin(decoded.originals[later], decoded.originals[earlier]).sum()):
            are = (
                f"file is a copy of a {first} file"
                if copies == 1
                else f"files are copies of {first} files"
            )
            yield f"{copies:,} {second} {are}, which flatters the {second} figures."
        if shared := len(np.intersect1d(decoded.groups[later], decoded.groups[earlier])):
            yield (
                f"The given {first} and {second} splits share {counted(shared, 'group')} of "
                f"{dataset.task.data.group_column}, which flatters the {second} figures."
            )


def _copies(dataset: Dataset) -> Iterator[str]:
    labels, originals, _ = dataset.rows
    train = dataset.decoded.splits["train"]
    if dataset.task.data.path is None:
        return
    if clashes := int((labels != labels[originals]).sum()):
        yield f"Copies with another class than their original: {counted(clashes, 'file')}."
    distinct = dataset.counts(dataset.rows.distinct(train))
    if copies := len(train) - int(distinct.sum()):
        yield f"Copies among the training files, which teach nothing new: {copies:,}."
    if lone := np.flatnonzero((distinct == 1) & (dataset.counts(train) > 1)).tolist():
        names = first_few(dataset.classes[label] for label in lone)
        yield f"Classes that are all copies of one file, so their figures mean nothing: {names}."


def _imbalance(dataset: Dataset) -> Iterator[str]:
    counts = dataset.counts(dataset.rows.distinct(dataset.decoded.splits["train"]))
    largest = int(counts.argmax())
    smallest = int(np.where(counts > 0, counts, counts[largest]).argmin())
    if counts[largest] >= _IMBALANCE * counts[smallest]:
        validated = dataset.counts(dataset.validated)
        yield (
            f"The classes are imbalanced: '{dataset.classes[largest]}' has {counts[largest]:,} "
            f"samples and '{dataset.classes[smallest]}' {counts[smallest]:,}, so always guessing "
            f"the largest scores {validated[largest] / validated.sum():.1%} accuracy. Do not copy "
            "files. Add --set train.balance=true and, to a search, "
            "--set 'objectives=[val_balanced_accuracy,params,flops]'."
        )


def _scarcity(dataset: Dataset) -> Iterator[str]:
    trained = dataset.counts(dataset.splits.train)
    validated = dataset.counts(dataset.rows.distinct(dataset.validated))
    if untrained := [dataset.classes[x] for x in np.flatnonzero(trained == 0)]:
        yield f"No training samples, so never predicted: {first_few(untrained, 10)}."
    advice = "" if dataset.task.data.folds else " --set data.folds=5 validates on every sample."
    scarce = np.flatnonzero((validated < _FEW_OF_A_CLASS) & (_IMBALANCE * trained <= trained.max()))
    if (total := validated.sum()) < _FEW_SAMPLES:
        yield (
            f"One validation sample is {100 / total:.1f} points of accuracy, so take differences "
            # Two standard errors at 50%.
            f"under {100 / math.sqrt(total):.0f} points for chance.{advice}"
        )
    elif names := [dataset.classes[label] for label in scarce if trained[label]]:
        yield f"Under {_FEW_OF_A_CLASS} validation samples: {first_few(names)}.{advice}"
