"""Which samples belong together, such as one patient's: by a table's column, or by their paths."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.manifest import Manifest
from polynas.data.questions import setting
from polynas.errors import ConfigError
from polynas.text import counted, first_few, words_of

_SOMEONE = "patient|subject|participant|speaker|lesion|client|user|person|donor"
_OCCASION = "case|study|exam|series|session|slide|video|recording|writer|specimen"
_GROUP = re.compile(
    rf"({_SOMEONE}|group|k?fold)s?(u?id|no|nr|num|number|code|name)?"
    rf"|({_OCCASION}|animal)(u?id|no|nr|num|number)"
)
_PARTS = {"fold", "kfold", "split", "partition", "subset"}
# With no "id" after them, and only a few values, these are more likely properties.
_MAYBE_A_GROUP, _FEW_VALUES = re.compile(f"{_OCCASION}|group|pid"), 5
# The first of these that numbers the paths. A patient's studies are all the patient's.
_IN_PATHS = [
    re.compile(rf"(?<![a-z])({words})[-_ ]?(id)?[-_ ]?(?=\d)", re.IGNORECASE)
    for words in (f"{_SOMEONE}|subj?|actor", "case|slide|video|writer|specimen")
]


def is_a_group(column: str) -> bool:
    return bool(_GROUP.fullmatch("".join(words_of(column)))) or is_a_part(column)


def is_a_part(column: str) -> bool:
    return not _PARTS.isdisjoint(words_of(column))


def fewest_values(column: str) -> int:
    """For a column of that name to be groups, or 0 if it never is. Its last words decide."""
    words = words_of(column)
    is_vague = _MAYBE_A_GROUP.fullmatch("".join(words))
    if is_a_group(column) and not is_vague:
        return 2
    # As in anon_patient_id, but not age_group.
    endings = ("".join(words[start:]) for start in range(len(words)))
    has_prefix = any(is_a_group(x) and not _MAYBE_A_GROUP.fullmatch(x) for x in endings)
    return _FEW_VALUES + 1 if is_vague or has_prefix else 0


def suited_grouping(manifest: Manifest, data: DataConfig) -> tuple[str, str] | None:
    """The key and its value that keep groups whole, unless the user has said how."""
    given = data.model_fields_set & {"group_column", "group_pattern"}
    if data.group_pattern or "group_column" in given:
        return None
    if manifest.is_explicit:
        return ("group_column", "group") if "group" in manifest.groupings else None
    if column := _likeliest_column(manifest):
        return "group_column", column
    pattern = None if given or data.name or manifest.name else _likeliest_pattern(manifest, data)
    return ("group_pattern", pattern) if pattern else None


def with_groups(manifest: Manifest, data: DataConfig) -> Manifest:
    if data.group_column and data.group_pattern:
        raise ConfigError(("data", "group_pattern"), "cannot stand beside data.group_column.")
    if data.group_column:
        groups = manifest.groupings.get(data.group_column, [""] * len(manifest.listed))
        pairs = zip(manifest.listed, groups, strict=True)
        if lacking := [x.item for x, group in pairs if not group and x.split in ("train", None)]:
            raise ConfigError(
                ("data", "group_column"),
                f"'{data.group_column}' gives no group to {counted(len(lacking), 'file')}, such "
                f"as {lacking[0]}. Fill that in, or {setting('group_column', 'none')}.",
            )
    elif data.group_pattern:
        if not any(groups := _matches_of(manifest, data, data.group_pattern)):
            example = f", such as {_paths(manifest, data)[0]}" if manifest.listed else ""
            raise ConfigError(("data", "group_pattern"), f"matches no file's path{example}.")
    else:
        return manifest
    if alone := groups.count(""):
        manifest = manifest.remarking(f"In no group, so each by itself: {counted(alone, 'file')}.")
    listed = [
        each._replace(group=group or (each.item if isinstance(each.item, str) else f"#{row}"))
        for row, (each, group) in enumerate(zip(manifest.listed, groups, strict=True))
    ]
    return replace(manifest, listed=listed)


def _likeliest_column(manifest: Manifest) -> str | None:
    columns = manifest.groupings
    found = [name for name, x in columns.items() if _are_groups(manifest, x, fewest_values(name))]
    # Folds are made of whole groups, and the groups themselves are easier to share out.
    found = [name for name in found if not is_a_part(name)] or found
    widest = list[str]()
    for name in sorted(found, key=lambda each: len(set(columns[each]))):
        if not any(_lies_within(columns[name], columns[other]) for other in widest):
            widest.append(name)
    if widest[1:]:
        ways = ", or ".join(setting("group_column", each) for each in (*widest, "none"))
        doubt = f"it is unclear which of {first_few(widest)} should stay in one split"
        raise ConfigError(("data", "group_column"), f"{doubt}. Choose with {ways}.")
    return widest[0] if widest else None


def _likeliest_pattern(manifest: Manifest, data: DataConfig) -> str | None:
    paths = _paths(manifest, data)
    for start in _IN_PATHS:
        if found := next(filter(None, map(start.search, paths[:: 1 + len(paths) // 200])), None):
            spellings = {x[0] for x in map(start.search, paths) if x}
            pattern = rf"(?i){found[1]}\D{{0,4}}(\d+)" if len(spellings) > 1 else rf"{found[0]}\d+"
            if _are_groups(manifest, _matches_of(manifest, data, pattern), _FEW_VALUES + 1):
                return pattern
    return None


def _are_groups(manifest: Manifest, values: Sequence[str], fewest: int) -> bool:
    labels = [each.label for each in manifest.listed]
    count, filled = len(set(values) - {""}), sum(map(bool, values))
    repeats = count < filled or 3 * filled <= 2 * len(values)  # merged cells leave the rest empty
    # No split could keep whole classes apart.
    return count >= fewest and repeats and not _lies_within(labels, values)


def _matches_of(manifest: Manifest, data: DataConfig, pattern: str) -> list[str]:
    found = map(re.compile(pattern).search, _paths(manifest, data))
    return [(x[1 if x.re.groups else 0] or "") if x else "" for x in found]


def _paths(manifest: Manifest, data: DataConfig) -> list[str]:
    """From the data's folder, and with / between their parts on every system."""
    path = data.path or Path()
    start = f"{path if path.is_dir() else path.parent}{os.sep}"
    return [str(each).removeprefix(start).replace(os.sep, "/") for each in manifest.files]


def _lies_within(inner: Sequence[str], outer: Sequence[str]) -> bool:
    return len(set(zip(inner, outer, strict=True))) == len(set(inner))
