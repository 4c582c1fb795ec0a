"""Divides samples into training, validation and test, the same way every time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polynas.data.source import Indices
from polynas.errors import InputError

HELD_OUT_TEST_FRACTION = 0.1


class Splits(NamedTuple):
    train: Indices  # shuffled, so that the first n of a class are a fair sample of it
    val: Indices
    test: Indices


def make_splits(
    given: dict[str, Indices], labels: Indices, classes: Sequence[str], val_fraction: float
) -> Splits:
    # NumPy promises that this generator never changes, so old runs keep their splits.
    train = np.random.RandomState(0).permutation(given["train"])
    if "val" in given and "test" in given:
        return Splits(train, given["val"], given["test"])
    counts = np.bincount(labels[train], minlength=len(classes))
    if 1 in counts:
        raise InputError(
            f"the class '{classes[counts.tolist().index(1)]}' has one training sample, too few to "
            "split into training and validation. Add samples or remove the class."
        )
    # A lone val folder is kept for testing, as ImageNet's is.
    test = given.get("test", given.get("val"))
    if test is None:
        test, train = _take(train, labels, np.floor(counts * HELD_OUT_TEST_FRACTION))
    val, train = _take(train, labels, np.maximum(np.floor(counts * val_fraction + 1e-9), 1))
    return Splits(train, np.sort(val), np.sort(test))


def first_of_each_class(rows: Indices, labels: Indices, count: int) -> Indices:
    return _take(rows, labels, np.full(labels.max() + 1, count))[0]


def _take(rows: Indices, labels: Indices, quota: np.ndarray) -> tuple[Indices, Indices]:
    """The first `quota[c]` rows of each class c, and the rest."""
    classes = labels[rows]
    order = np.argsort(classes, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(rows)) - np.searchsorted(classes[order], classes[order])
    taken = rank < quota[classes]
    return rows[taken], rows[~taken]
