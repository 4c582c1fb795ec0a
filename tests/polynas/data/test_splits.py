import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polynas import InputError
from polynas.data.splits import Rows, make_folds, make_splits
from tests.helpers import load_data


def firsts(values):
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def split(labels, pictures=None, groups=None):
    each = np.arange(len(labels))
    known = Rows(np.array(labels), *(each if x is None else firsts(x) for x in (pictures, groups)))
    return make_splits({"train": each}, known, "abc"[: max(labels) + 1], 0.1), known


def test_the_digits_are_split_as_in_release_1():
    _, val, test = load_data(name="digits").splits
    assert (val[:6].tolist(), test[:6].tolist()) == ([1, 2, 4, 5, 9, 17], [6, 14, 18, 34, 37, 47])


def test_copies_stay_together_and_do_not_tilt_the_splits():
    labels, pictures = [0] * 400 + [1] * 400, np.r_[0:400, 400 + np.arange(400) % 25]
    splits, _ = split(labels, pictures)
    rare = [set(pictures[rows]) - set(range(400)) for rows in splits]
    assert list(map(len, rare)) == [21, 2, 2]
    assert sorted(np.concatenate(splits)) == list(range(800))


def test_copies_that_were_together_anyway_move_nothing():
    labels, pictures = [0] * 50 + [1] * 50, np.arange(100)
    before, _ = split(labels)
    pictures[before.train[0]] = pictures[before.train[1]]
    assert all(map(np.array_equal, split(labels, pictures)[0], before))


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(12, 60), st.integers(2, 6), st.booleans())
def test_no_group_or_copy_is_ever_parted(seed, count, folds, are_pure):
    random = np.random.default_rng(seed)
    groups = np.r_[np.arange(count), random.integers(count, size=150)]
    labels = groups % 3 if are_pure else random.integers(3, size=len(groups))
    pictures = np.arange(len(groups))
    pictures[-1] = 0
    splits, known = split(labels.tolist(), pictures, groups)
    assert set(labels[splits.train]) == {0, 1, 2}
    assert len(splits.val) < len(splits.train) > len(splits.test) > 0
    parts = make_folds(splits, known, folds)
    assert sorted(np.concatenate([x.val for x in parts])) == sorted([*splits.train, *splits.val])
    for each in (splits, *parts):
        assert sorted(np.concatenate(each)) == list(range(len(groups)))
        for numbers in (groups, pictures):
            assert sum(len(set(numbers[rows])) for rows in each) == len(set(numbers))


def test_folds_are_stratified():
    splits, known = split([0] * 100 + [1] * 11)
    assert [np.bincount(known.labels[x.val]).tolist() for x in make_folds(splits, known, 5)] == [
        [18, 2]
    ] * 5


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="too few groups"):
        split([0] * 10 + [1] * 10, groups=[0] * 10 + [1] * 10)


def test_a_blank_that_every_patient_has_does_not_make_them_one():
    rows = np.arange(200)
    splits, _ = split(rows % 2, pictures=np.where(rows % 10, rows, 0), groups=rows // 10)
    assert [len(set(each // 10)) for each in splits] == [16, 2, 2]
