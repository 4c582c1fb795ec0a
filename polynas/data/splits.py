"""Divides samples into training, validation and test, the same way every time."""

from collections import Counter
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


class Rows(NamedTuple):
    """What is known of each sample."""

    labels: Indices
    originals: Indices  # the first row with the same pixels
    groups: Indices  # the first row of the same group

    @property
    def has_groups(self) -> bool:
        return bool((self.groups != np.arange(len(self.groups))).any())

    def distinct(self, rows: Indices) -> Indices:
        """Without the copies of an earlier row of the same class, and in the same order."""
        ordered = np.sort(rows)
        keys = self.originals[ordered] * (self.labels.max() + 1) + self.labels[ordered]
        return rows[np.isin(rows, ordered[np.unique(keys, return_index=True)[1]])]

    def unseen(self, rows: Indices, seen: Indices) -> Indices:
        """Those that share neither their pixels nor their group with one of `seen`."""
        is_copy = np.isin(self.originals[rows], self.originals[seen])
        return rows[~(is_copy | np.isin(self.groups[rows], self.groups[seen]))]

    def units(self, rows: Indices) -> Indices:
        """A number for every row. A unit is those of `rows` that must stay in one split."""
        # A class that is all one picture could not be split at all.
        copied = rows[np.bincount(self.labels[self.distinct(rows)])[self.labels[rows]] > 1]
        units = self._linked(rows, copied)
        if len(np.unique(units[rows])) > 1:
            return units
        # A blank slice that every patient has does not make them one. It is never scored.
        owners = np.unique(np.c_[self.originals[rows], self.groups[rows]], axis=0)[:, 0]
        return self._linked(rows, copied[np.bincount(owners)[self.originals[copied]] <= 2])

    def _linked(self, rows: Indices, copied: Indices) -> Indices:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = np.r_[rows, copied], np.r_[self.groups[rows], self.originals[copied]]
        links = coo_array((np.ones(len(ends[0])), ends), shape=(len(self.labels),) * 2)
        return np.asarray(connected_components(links, directed=False)[1])


def without_leaks(given: dict[str, Indices], known: Rows) -> dict[str, Indices]:
    """Each split less what an earlier one gives away. One with nothing left joins the training."""
    kept, seen = {"train": given["train"]}, given["train"]
    for split in (each for each in ("val", "test") if each in given):
        kept[split], seen = known.unseen(given[split], seen), np.r_[seen, given[split]]
        if not len(kept[split]):
            added = given[split][
                ~np.isin(known.originals[given[split]], known.originals[given["train"]])
            ]
            rest = {name: rows for name, rows in given.items() if name != split}
            return without_leaks(rest | {"train": np.r_[given["train"], added]}, known)
    return kept


def without_copies(splits: Splits, known: Rows) -> Splits:
    """A picture is scored once, and only if it was not learned from."""
    train, val, test = splits
    # Where each class is one picture, nothing else could be validated on.
    unseen = known.unseen(val, train) if len(known.unseen(val, train)) else val
    return Splits(
        train, known.distinct(unseen), known.distinct(known.unseen(test, np.r_[train, val]))
    )


def make_splits(
    given: dict[str, Indices],
    known: Rows,
    classes: Sequence[str],
    val_fraction: float,
    *,
    separates_copies: bool = False,
) -> Splits:
    """A published data set `separates_copies`, so that its splits never change."""
    train = _shuffled(given["train"])
    if "val" in given and "test" in given:
        return Splits(train, given["val"], given["test"])
    counts = np.bincount(known.labels[train], minlength=len(classes))
    if 1 in counts:
        raise InputError(
            f"the class '{classes[counts.tolist().index(1)]}' has one training sample, too few to "
            "split into training and validation. Add samples or remove the class."
        )
    # A lone val folder is kept for testing, as ImageNet's is.
    test = given.get("test", given.get("val"))

    def divide(rows: Indices, units: Indices | None) -> Splits:
        counted = rows if units is None else known.distinct(rows)
        counts, held = np.bincount(known.labels[counted], minlength=len(classes)), test

        def take(quota: np.ndarray) -> tuple[Indices, Indices]:
            if units is None:
                return _take(rows, known.labels, quota)
            return _take_units(rows, known, units, quota)

        if held is None:
            held, rows = take(np.floor(counts * HELD_OUT_TEST_FRACTION))
        val, rows = take(np.maximum(np.floor(counts * val_fraction + 1e-9), 1))
        return Splits(rows, np.sort(val), np.sort(held))

    plain = divide(train, None)
    own = plain[: 3 if test is None else 2]
    if not known.has_groups and (separates_copies or not _share(known.originals, own)):
        return plain
    splits = divide(train, known.units(train))
    if not len(splits.val):
        raise InputError(
            "the data has too few groups, such as patients, to keep some apart for validation. "
            "Add groups, or let them part with --set data.group_column=none, or for groups in "
            "paths, --set data.group_pattern=none."
        )
    return splits


def make_folds(splits: Splits, known: Rows, count: int) -> list[Splits]:
    """Every training and validation sample is in the validation split of one."""
    pool = _shuffled(np.sort(np.concatenate([splits.train, splits.val])))
    units = known.units(pool)
    contents, fold_of = _contents(pool, known, units), np.zeros(len(units), int)
    filled = np.zeros((count, known.labels.max() + 1))
    for unit in sorted(contents, key=lambda each: -contents[each].total()):
        crowding = filled[:, list(contents[unit])] @ list(contents[unit].values())
        fold_of[unit] = fold = np.lexsort((filled.sum(axis=1), crowding))[0]
        filled[fold, list(contents[unit])] += list(contents[unit].values())
    if not filled.any(axis=1).all():
        raise InputError(
            f"data.folds is {count}, but there are only {len(contents)} groups outside the test "
            "split. Choose no more folds than that."
        )
    folds = fold_of[units[pool]]
    return [Splits(pool[folds != k], np.sort(pool[folds == k]), splits.test) for k in range(count)]


def first_of_each_class(rows: Indices, labels: Indices, count: int) -> Indices:
    return _take(rows, labels, np.full(labels.max() + 1, count))[0]


def _shuffled(rows: Indices) -> Indices:
    # NumPy promises that this generator never changes, so old runs keep their splits.
    return np.random.RandomState(0).permutation(rows)


def _share(numbers: Indices, splits: Sequence[Indices]) -> bool:
    apart = np.concatenate([np.unique(numbers[rows]) for rows in splits])
    return len(np.unique(apart)) < len(apart)


def _take(rows: Indices, labels: Indices, quota: np.ndarray) -> tuple[Indices, Indices]:
    """The first `quota[c]` rows of each class c, and the rest."""
    classes = labels[rows]
    order = np.argsort(classes, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(rows)) - np.searchsorted(classes[order], classes[order])
    taken = rank < quota[classes]
    return rows[taken], rows[~taken]


def _contents(rows: Indices, known: Rows, units: Indices) -> dict[int, Counter[int]]:
    """The distinct samples of each class in each unit, in an order that favours no size."""
    counted, ordered = known.distinct(rows), np.sort(rows)
    first = ordered[np.unique(units[ordered], return_index=True)[1]]
    contents = {x: Counter[int]() for x in units[rows[np.isin(rows, first)]].tolist()}
    counted = np.union1d(counted, first)
    for unit, label in zip(units[counted].tolist(), known.labels[counted].tolist(), strict=True):
        contents[unit][label] += 1
    return contents


def _take_units(
    rows: Indices, known: Rows, units: Indices, quota: np.ndarray
) -> tuple[Indices, Indices]:
    """Whole units that come near `quota[c]` of each class c, and the rest."""
    contents, wanted, taken = _contents(rows, known, units), quota.tolist(), set()
    left = Counter(label for each in contents.values() for label in each)

    def take(unit: int) -> None:
        if unit not in taken and all(left[label] > 1 for label in contents[unit]):
            taken.add(unit)
            for label, count in contents[unit].items():
                wanted[label] -= count
                left[label] -= 1

    for unit, counts in contents.items():
        if sum(abs(wanted[label]) - abs(wanted[label] - n) for label, n in counts.items()) > 0:
            take(unit)
    for unit in sorted(contents, key=lambda each: contents[each].total()):
        if any(wanted[label] == quota[label] > 0 for label in contents[unit]):
            take(unit)  # too large, but a class has none yet
    is_taken = np.isin(units[rows], list(taken))
    return rows[is_taken], rows[~is_taken]
