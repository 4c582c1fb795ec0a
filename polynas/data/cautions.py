"""What someone should know of their data before they believe a figure from it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from polynas.data.dataset import Dataset
from polynas.data.suiting import ENOUGH_SAMPLES
from polynas.text import counted, first_few

_FEW_OF_A_CLASS, _RARITY = 10, 3
_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


def cautions(dataset: Dataset) -> list[str]:
    return [
        *dataset.task.facts.choices,
        *dataset.manifest.remarks,
        *leaks(dataset),
        *_copies(dataset),
        *_scarcity(dataset),
    ]


def leaks(dataset: Dataset) -> Iterator[str]:
    """In the splits that came with the data."""
    decoded = dataset.decoded
    given = [each for each in _SPLIT_NAMES if each in decoded.splits]
    for first, second in itertools.combinations(given, 2):
        earlier, later = decoded.splits[first], decoded.splits[second]
        first, second = _SPLIT_NAMES[first], _SPLIT_NAMES[second]
        so = "which flatters" if dataset.scores_copies else "and so left out of"
        if copies := int(np.isin(decoded.originals[later], decoded.originals[earlier]).sum()):
            are = (
                f"file is a copy of a {first} file"
                if copies == 1
                else f"files are copies of {first} files"
            )
            yield f"{copies:,} {second} {are}, {so} the {second} figures."
        if shared := len(np.intersect1d(decoded.groups[later], decoded.groups[earlier])):
            yield (
                f"{counted(shared, 'group')} of {dataset.task.data.grouping} in the given "
                f"{second} split {'is' if shared == 1 else 'are'} in the {first} split too, {so} "
                f"the {second} figures."
            )
    for split in (each for each in given if each not in dataset.given):
        yield f"Nothing is left of the given {_SPLIT_NAMES[split]} split, so another is drawn."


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
        yield f"Classes that are all copies of one file, which no score can judge: {names}."


def _scarcity(dataset: Dataset) -> Iterator[str]:
    trained = dataset.counts(dataset.splits.train)
    validated = dataset.counts(dataset.rows.distinct(dataset.validated))
    if untrained := [dataset.classes[x] for x in np.flatnonzero(trained == 0)]:
        yield f"No training samples, so never predicted: {first_few(untrained, 10)}."
    scarce = np.flatnonzero((validated < _FEW_OF_A_CLASS) & (_RARITY * trained <= trained.max()))
    if (total := validated.sum()) < ENOUGH_SAMPLES:
        yield (
            f"One validation sample is {100 / total:.1f} points of accuracy, so take differences "
            # Two standard errors at 50%.
            f"under {100 / math.sqrt(total):.0f} points for chance."
        )
    elif names := [dataset.classes[label] for label in scarce if trained[label]]:
        yield f"Under {_FEW_OF_A_CLASS} validation samples: {first_few(names)}."
