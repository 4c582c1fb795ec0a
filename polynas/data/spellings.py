"""Classes whose names differ only in capitals or spaces, as `Cat` and `cat` do."""

import unicodedata
from dataclasses import replace

import numpy as np

from polynas.data.source import Samples, Source
from polynas.errors import ConfigError
from polynas.text import first_few

_LONGEST_SYMBOL = 2  # letters. "A" and "a", or "Aa" and "aa", may well be different things.


def plain_spelling(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def with_one_class_a_name(source: Source, *, is_asked_for: bool) -> Source:
    """Each keeps the first of its spellings."""
    spellings: dict[str, list[str]] = {}
    for name in source.classes:
        spellings.setdefault(plain_spelling(name), []).append(name)
    if not (twins := [names for names in spellings.values() if names[1:]]):
        return source
    shown = first_few(" and ".join(f"'{name}'" for name in names) for names in twins)
    are_symbols = any(len(names[0].strip()) <= _LONGEST_SYMBOL for names in twins)
    if len(spellings) < 2 or (are_symbols and not is_asked_for):
        raise ConfigError(
            ("data", "merge_classes"),
            f"it is unclear whether {shown} are one class. If so, --set data.merge_classes=true. "
            "If not, --set data.merge_classes=false.",
        )
    numbers = {plain: number for number, plain in enumerate(spellings)}
    renumbered = np.array([numbers[plain_spelling(name)] for name in source.classes])

    def read() -> dict[str, Samples]:
        splits = source.read().items()
        return {split: x._replace(labels=renumbered[np.asarray(x.labels)]) for split, x in splits}

    remark = f"Took {shown} as one class. To keep them apart, --set data.merge_classes=false."
    classes = [names[0] for names in spellings.values()]
    return replace(source, classes=classes, read=read, remarks=[*source.remarks, remark])
