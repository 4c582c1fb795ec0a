"""Which of a table's columns hold the files, the labels and the splits."""

import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from polynas.config.datasets import DataConfig
from polynas.data.layouts.file_index import FileIndex
from polynas.data.layouts.masks import is_for_masks
from polynas.data.layouts.tables import Table
from polynas.data.layouts.tree import MEDIA_SUFFIXES, split_hinted_at, split_named, words_of
from polynas.errors import ConfigError, all_of, suggest
from polynas.text import first_few

_FILE = re.compile(r"file|image|img|path|audio|wav|clip|fname|^id$|name$")
_LABEL = re.compile(r"(class|label|category|target)(e?s)?(name|id|idx|index|text)?|y|dx|diagnosis")
_SPLIT = re.compile(r"(data)?(split|set|subset|partition|usage|phase|stage|mode)|dataset")
_SPLIT_FLAG = re.compile(r"is(train|val|test)(ing|id|idation)?(set|image|img)?")
_PARTS = {"fold", "kfold", "split", "partition", "subset"}
OCCASION = "case|study|exam|series|session|slide|video|recording|writer|specimen"
_GROUP = re.compile(
    r"(patient|subject|participant|speaker|lesion|client|user|person|donor|group|k?fold)s?"
    r"(u?id|no|nr|num|number|code|name)?"
    rf"|({OCCASION}|animal)(u?id|no|nr|num|number)"
)
_ON, _OFF = ("1", "true", "yes"), ("0", "false", "no", "")
_ROWS_TO_JUDGE_BY, _MOST_SPLITS = 200, 20
_NEARLY_ALL = 0.9


class Labels(NamedTuple):
    columns: list[str]  # several are one-hot
    values: list[str]
    is_a_guess: bool = False  # since nothing but the lack of a rival speaks for the column


def named(table: Table, name: str, key: str) -> str:
    names = [*table.columns, *table.embedded]
    if found := next(
        (x for x in (*[name] * (name in names), *names) if _word(x) == _word(name)), None
    ):
        return found
    raise ConfigError(("data", key), f"{table.file} has no column '{name}'. {suggest(name, names)}")


def file_column(table: Table, index: FileIndex, data: DataConfig) -> str | None:
    """None for a table that is about something else."""
    if data.file_column:
        return named(table, data.file_column, "file_column")
    if table.embedded:
        return _one_of(table.embedded, table)
    found: dict[str, list[tuple[str, ...]]] = {}
    for name, values in table.columns.items():
        cells = values[:: 1 + len(values) // _ROWS_TO_JUDGE_BY]
        files = [tuple(index.find(cell, table.file.parent)[:2]) for cell in cells]
        if any(files) and 2 * len(set(filter(None, files))) >= len(set(cells) - {""}):
            found[name] = files
    most = max((len(set(each)) for each in found.values()), default=0)
    # Labels such as 0 and 1 can pass for 0.png and 1.png.
    found = {name: each for name, each in found.items() if 2 * len(set(each)) > most}
    with_endings = [x for x in found if table.columns[x][0].lower().endswith(MEDIA_SUFFIXES)]
    different = {tuple(found[name]): name for name in with_endings or found}
    return _one_of(different.values(), table) if found else None


def labels_in(
    table: Table, taken: Collection[str | None], data: DataConfig, like: Labels | None = None
) -> Labels | None:
    """None if the table has none. `like` are the training table's, which no other may replace."""
    if data.label_column:
        asked = [data.label_column] if isinstance(data.label_column, str) else data.label_column
        names = [named(table, each, "label_column") for each in asked]
        if not set(names) <= table.columns.keys():
            raise ConfigError(("data", "label_column"), "names a column of files.")
        return _labels_from(table, names)
    columns = {name: x for name, x in table.columns.items() if name not in taken and any(x)}
    # A class may be called "person", "train" or "Y".
    flags = [x for x in columns if _is_a_flag(columns[x]) and not is_a_part(x)]
    classes = flags if _are_one_hot([columns[each] for each in flags]) else []
    columns = {name: x for name, x in columns.items() if name in flags or not is_a_group(name)}
    likely = [name for name in columns if name not in classes and _LABEL.fullmatch(_word(name))]
    # Each of Roboflow's tables has columns only for its own classes.
    if like is not None and not (classes and like.columns[1:]):
        if set(like.columns) <= columns.keys():
            return _labels_from(table, like.columns)
        if not likely:
            return None
    # What differs in every row is an id or a caption.
    names = likely or [x for x, values in columns.items() if len(set(values)) < len(values)]
    if not likely and len(names) > 1 and set(names) <= set(flags):
        return _one_hot(table, names)
    if not likely:
        names = [name for name in names if len(set(columns[name])) > 1] or names
    if not names:
        return None
    if not all(are_one_to_one(columns[names[0]], columns[each]) for each in names):
        raise ConfigError(
            ("data", "label_column"),
            f"it is unclear which column of {table.file} has the labels: {first_few(names, 30)}. "
            f"Choose with {setting('label_column', names[0])}, or give a list of one-hot columns.",
        )
    # Of numbers and names for the same classes, the names.
    name = min(
        names, key=lambda each: all(x.lstrip("-").isdecimal() or not x for x in columns[each])
    )
    return Labels([name], columns[name], is_a_guess=not likely and len(columns) > len(names))


def splits_in(table: Table) -> tuple[str, list[str | None]] | None:
    """The column that gives each row's split, if there is one."""
    for name, values in table.columns.items():
        if (flag := _SPLIT_FLAG.fullmatch(_word(name))) and _is_a_flag(values):
            on = split_named(flag[1])
            off = "test" if on == "train" else "train"
            return name, [on if each.lower() in _ON else off for each in values]
        if _LABEL.fullmatch(_word(name)) or len(distinct := set(values)) > _MOST_SPLITS:
            continue
        known = {each: split_hinted_at(each) for each in distinct}
        are_splits = all(known.values()) and len(set(known.values())) > 1
        if are_splits or (_SPLIT.fullmatch(_word(name)) and any(known.values())):
            return name, [known[each] for each in values]
    return None


def setting(key: str, value: object) -> str:
    return f"--set {shlex.quote(f'data.{key}={value}')}"


def are_one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _labels_from(table: Table, names: list[str]) -> Labels:
    return _one_hot(table, names) if names[1:] else Labels(names, table.columns[names[0]])


def is_a_group(name: str) -> bool:
    return bool(_GROUP.fullmatch(_word(name))) or is_a_part(name)


def is_a_part(name: str) -> bool:
    return not _PARTS.isdisjoint(words_of(name))


def _is_a_flag(values: list[str]) -> bool:
    return all(each.lower() in _ON + _OFF for each in set(values))


def _are_one_hot(flags: list[list[str]]) -> bool:
    """Whether they give nearly every row one class, and none two."""
    counts = [sum(cell.lower() in _ON for cell in row) for row in zip(*flags, strict=True)]
    return len(flags) > 1 and max(counts) == 1 and sum(counts) >= _NEARLY_ALL * len(counts)


def _one_of(candidates: Iterable[str], table: Table) -> str:
    names = list(candidates)
    names = [x for x in names if not any(map(is_for_masks, re.split(r"[\W_]", x)))] or names
    names = [each for each in names if _FILE.search(_word(each))] or names
    if names[1:]:
        raise ConfigError(
            ("data", "file_column"),
            f"it is unclear which column of {table.file} has the files: {first_few(names, 30)}. "
            f"Choose with {setting('file_column', names[0])}.",
        )
    return names[0]


def _one_hot(table: Table, names: list[str]) -> Labels:
    labels, faults = [], []
    for row, cells in enumerate(zip(*(table.columns[each] for each in names), strict=True)):
        on = [name for name, cell in zip(names, cells, strict=True) if cell.lower() in _ON]
        if on[1:] or not all(cell.lower() in _ON + _OFF for cell in cells):
            faults.append(f"{table.where(row)} has {first_few(on) or 'neither 0 nor 1'}.")
        labels.append("".join(on))
    if faults:
        raise ConfigError(
            ("data", "label_column"),
            f"each file needs one class, so the columns {first_few(names)} must be one-hot. "
            f"Or choose one with {setting('label_column', names[0])}. "
            f"{all_of(faults[:5], 'rows, at least, are not')}",
        )
    return Labels(names, labels)
