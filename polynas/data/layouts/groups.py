"""Finds the columns that say which samples belong together, such as one patient's."""

import re
from collections.abc import Sequence

from polynas.data.layouts.columns import OCCASION, is_a_group, is_a_part, splits_in
from polynas.data.layouts.tables import Table
from polynas.data.layouts.tree import words_of

# With no "id" after them, and only a few values, these are more likely properties.
_MAYBE_A_GROUP, _FEW_VALUES = re.compile(f"{OCCASION}|group|pid"), 5


def group_columns(labelled: Sequence[tuple[Table, Sequence[str]]]) -> list[str]:
    """Of tables, each with its rows' classes. One that another contains is left out."""
    splits = {split[0] for table, _ in labelled if (split := splits_in(table))}
    classes = [name for _, names in labelled for name in names]
    columns = {
        name: [x for table, own in labelled for x in table.columns.get(name, [""] * len(own))]
        for name in dict.fromkeys(name for table, _ in labelled for name in table.columns)
        if name not in splits and _fewest_values(name)
    }
    found = [
        name
        for name, values in columns.items()
        if _fewest_values(name) <= len(set(values) - {""}) < sum(map(bool, values))
        and not _lies_within(classes, values)  # no split could keep whole classes apart
    ]
    # Folds are made of whole groups, and the groups themselves are easier to share out.
    found = [name for name in found if not is_a_part(name)] or found
    widest = list[str]()
    for name in sorted(found, key=lambda each: len(set(columns[each]))):
        if not any(_lies_within(columns[name], columns[other]) for other in widest):
            widest.append(name)
    return widest


def _fewest_values(name: str) -> int:
    """For a column of that name to be groups, or 0 if it never is. Its last words decide."""
    words = words_of(name)
    is_vague = _MAYBE_A_GROUP.fullmatch("".join(words))
    if is_a_group(name) and not is_vague:
        return 2
    # As in anon_patient_id, but not age_group.
    endings = ("".join(words[start:]) for start in range(len(words)))
    has_prefix = any(is_a_group(x) and not _MAYBE_A_GROUP.fullmatch(x) for x in endings)
    return _FEW_VALUES + 1 if is_vague or has_prefix else 0


def _lies_within(inner: Sequence[str], outer: Sequence[str]) -> bool:
    return len(set(zip(inner, outer, strict=True))) == len(set(inner))
