"""Which of a table's columns hold the files, the labels and the splits."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from polynas.data.groups import fewest_values, is_a_group, is_a_part
from polynas.data.layouts.file_index import FileIndex, is_a_file_name
from polynas.data.layouts.masks import is_for_masks
from polynas.data.questions import question, setting
from polynas.data.table import Table
from polynas.data.tree import split_hinted_at, split_named
from polynas.errors import ConfigError, all_of
from polynas.text import first_few, words_of

_FILE = re.compile(r"file|image|img|path|audio|wav|clip|fname|^id$|name$")
_LABEL = re.compile(r"(class|label|category|target)(e?s)?(name|id|idx|index|text)?|y|dx|diagnosis")
_SPLIT = re.compile(r"(data)?(split|set|subset|partition|usage)|dataset")
_MAYBE_A_SPLIT = ("phase", "stage", "mode")
_SPLIT_FLAG = re.compile(r"is(train|val|test)(ing|id|idation)?(set|image|img)?")
_ON, _OFF = ("1", "true", "yes"), ("0", "false", "no", "")
_ROWS_TO_JUDGE_BY, _MOST_SPLITS = 200, 20
_NEARLY_ALL = 0.9


def named(table: Table, name: str | None) -> str | None:
    """The column that a key's value means, whatever its capitals and signs."""
    names = [*table.columns, *table.embedded]
    alike = (each for each in names if name and _word(each) == _word(name))
    return name if name in names else next(alike, None)


def without_false_header(table: Table, index: FileIndex) -> Table:
    """A header has no file above a column of files."""
    for first, rest in zip(table.first_row, table.columns.values(), strict=False):
        cells = {first, *rest[:3]}
        found = len(cells) > len(rest[:3]) and all(index.namesakes(x, table.file) for x in cells)
        if found or is_a_file_name(first):
            return table.headless()
    return table


def file_column(table: Table, index: FileIndex) -> str | None:
    """None for a table that is about something else."""
    found: dict[str, list[tuple[str, ...]]] = {}
    for name, values in table.columns.items():
        cells = values[:: 1 + len(values) // _ROWS_TO_JUDGE_BY]
        files = [tuple(index.namesakes(cell, table.file)[:2]) for cell in cells]
        if any(files) and 2 * len(set(filter(None, files))) >= len(set(cells) - {""}):
            found[name] = files
    most = max((len(set(each)) for each in found.values()), default=0)
    # Labels such as 0 and 1 can pass for 0.png and 1.png, and so can row numbers.
    found = {name: each for name, each in found.items() if 2 * len(set(each)) > most}
    spelt_out = [name for name, x in table.columns.items() if x and is_a_file_name(x[0])]
    names = [x for x in found if x in spelt_out] or list(found)
    names = list(table.embedded) or list({tuple(found[x]): x for x in names}.values())
    names = [x for x in names if not any(map(is_for_masks, words_of(x)))] or names
    names = [x for x in names if _FILE.search(_word(x))] or names
    if names and all(each.isdecimal() for each in table.columns.get(names[0], "-")):
        names += [x for x in spelt_out if x not in found]
    if names[1:]:
        doubt = f"it is unclear which column of {table.file} has the files: {first_few(names, 30)}"
        raise question(doubt, "file_column", names)
    return names[0] if names else None


def names_files(table: Table, index: FileIndex) -> bool:
    cells = (x for values in table.columns.values() for x in values[:_ROWS_TO_JUDGE_BY])
    return bool(table.embedded) or any(index.namesakes(x, table.file) for x in cells)


def is_about_groups_in(table: Table, others: Sequence[Table], index: FileIndex) -> bool:
    """Whether it has a row for each of another's patients, although 7 could pass for 7.png."""

    def has_a_column_for_files(each: Table) -> bool:
        return any(
            (_FILE.search(_word(name)) or is_a_file_name(cell)) and index.namesakes(cell, each.file)
            for name, values in each.columns.items()
            for cell in values[:_ROWS_TO_JUDGE_BY]
            if name not in keys
        )

    keys = {
        x for x, cells in table.columns.items() if is_a_group(x) and len(set(cells)) == len(cells)
    }
    listing = (x for x in others if x is not table and keys & x.columns.keys())
    return any(map(has_a_column_for_files, listing)) and not (
        table.embedded or has_a_column_for_files(table)
    )


def may_be_groups(table: Table, column: str) -> bool:
    values = set(table.columns[column])
    return bool(fewest_values(column)) and not all(map(split_named, values))


def split_column(table: Table, free: Collection[str]) -> str | None:
    def holds_splits(name: str) -> bool:
        values, word = set(table.columns[name]), _word(name)
        if _LABEL.fullmatch(word) or len(values) > _MOST_SPLITS:
            return False
        known = set(map(split_hinted_at, values))
        splits = len(known - {None})
        return bool(
            (_SPLIT_FLAG.fullmatch(word) and _is_a_flag(values))
            or (splits > 0 and _SPLIT.fullmatch(word))
            or (splits > 1 and (None not in known or word in _MAYBE_A_SPLIT))
            or (None not in known and word in _MAYBE_A_SPLIT)
        )

    names = list(filter(holds_splits, free))
    if len({tuple(splits_in(table, name)) for name in names}) > 1:
        doubt = f"it is unclear which column of {table.file} has the splits: {first_few(names)}"
        raise question(doubt, "split_column", [*names, "none"])
    return names[0] if names else None


def splits_in(table: Table, column: str) -> list[str | None]:
    values = table.columns[column]
    if (flag := _SPLIT_FLAG.fullmatch(_word(column))) and _is_a_flag(values):
        on = split_named(flag[1])
        return [on if x.lower() in _ON else "test" if on == "train" else "train" for x in values]
    return list(map(split_hinted_at, values))


def evident_labels(table: Table, free: Collection[str]) -> list[str]:
    """The column that is named for labels, or one-hot columns with no rival."""
    flags = [x for x in free if _is_a_flag(table.columns[x]) and not is_a_part(x)]
    rows = zip(*(table.columns[each] for each in flags), strict=True)
    counts = [sum(cell.lower() in _ON for cell in row) for row in rows]
    are_one_hot = flags[1:] and max(counts) == 1 and sum(counts) >= _NEARLY_ALL * len(counts)
    classes = flags if are_one_hot else []  # which may be called "person", "train" or "Y"
    if likely := named_for_labels([each for each in free if each not in classes]):
        return [one_label_column([(table, each) for each in likely])]
    return classes if set(possible_labels(table, free)) <= set(classes) else []


def named_for_labels(names: Sequence[str]) -> list[str]:
    return [each for each in names if _LABEL.fullmatch(_word(each))]


def possible_labels(table: Table, free: Collection[str]) -> list[str]:
    """What differs in every row is an id or a caption."""
    counts = {x: len(set(table.columns[x])) for x in free if not is_a_group(x)}
    names = [name for name, count in counts.items() if count < len(table.lines)]
    if all(_is_a_flag(table.columns[name]) for name in names):
        return names
    return [name for name in names if counts[name] > 1] or names


def one_label_column(candidates: Sequence[tuple[Table, str]]) -> str:
    """Columns of numbers and of names for the same classes are one, and the names are kept."""
    table, names = candidates[0][0], list(dict.fromkeys(name for _, name in candidates))
    columns = [table.columns.get(name, []) for name in names]
    if all(each and _are_one_to_one(columns[0], each) for each in columns):
        return min(names, key=lambda x: all(re.fullmatch(r"-?\d*", y) for y in table.columns[x]))
    if all(each and _is_a_flag(each) for each in columns):
        labels_in(table, names)  # to name the rows that keep them from being one-hot
    files = first_few(dict.fromkeys(each.file for each, _ in candidates))
    doubt = f"it is unclear which column of {files} has the labels: {first_few(names, 30)}"
    raise question(doubt, "label_column", names, "a list of one-hot columns")


def labels_in(table: Table, names: Sequence[str]) -> list[str]:
    """Several columns are one-hot."""
    if len(names) < 2:
        return list(map(as_it_looks, table.columns[names[0]])) if names else [""] * len(table.lines)
    labels, faults = [], []
    for row, cells in enumerate(zip(*(table.columns[each] for each in names), strict=True)):
        on = [name for name, cell in zip(names, cells, strict=True) if cell.lower() in _ON]
        if on[1:] or not _is_a_flag(cells):
            faults.append(f"{table.where(row)} has {first_few(on) or 'neither 0 nor 1'}.")
        labels.append(as_it_looks("".join(on)))
    if faults:
        raise ConfigError(
            ("data", "label_column"),
            f"each file needs one class, so the columns {first_few(names)} must be one-hot. "
            f"Or choose one with {setting('label_column', names[0])}. "
            f"{all_of(faults[:5], 'rows, at least, are not')}",
        )
    return labels


def as_it_looks(cell: str) -> str:
    """Without what would make two names of one: colour codes, NULs, and other kinds of space."""
    plain = re.sub(r"\x1b\[[\d;]*m|[\0\u200b]", "", unicodedata.normalize("NFC", cell))
    return " ".join(plain.split())


def _are_one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", as_it_looks(name).casefold())


def _is_a_flag(values: Collection[str]) -> bool:
    return all(each.lower() in _ON + _OFF for each in set(values))
