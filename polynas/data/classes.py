"""From labels to classes: their order, their spellings, and those that may be no class."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from polynas.data.manifest import Manifest, Sample
from polynas.errors import ConfigError, InputError
from polynas.text import first_few

_LONGEST_SYMBOL = 2  # letters. "A" and "a", or "Aa" and "aa", may well be different things.
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "inf", "null", "-1", "?"}
_UNLABELLED = re.compile(
    r"((un|not?|non|without|missing|to|tobe|needs?)(label(s|l?ed|l?ing)?|annotated?|annotations?"
    r"|classif(y|ied)|sort(ed)?|categori[sz]ed?|tagged)|unsup(ervised)?)"
    r"(data|set|images?|imgs?|photos|files|samples|clips|audio|pool)?"
)


def plain_spelling(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def says_unlabelled(name: str) -> bool:
    is_a_failed_lookup = name == "#N/A"  # in a spreadsheet
    return is_a_failed_lookup or bool(_UNLABELLED.fullmatch(re.sub(r"[\W\d_]", "", name.lower())))


def classes_of(samples: Sequence[Sample], order: Sequence[str] = ()) -> list[str]:
    """Of a table's labels: in the `order` that it gives, or else sorted, numbers as numbers."""
    found = {each.label for each in samples}
    if len(found) < 2:
        raise InputError(
            f"two classes are needed, and the labels are: {first_few(found) or 'none'}."
        )
    if len(samples) > 10 and 2 * len(found) > len(samples) + 1:
        raise ConfigError(
            ("data", "label_column"),
            f"{len(samples):,} samples have {len(found):,} labels ({first_few(sorted(found), 3)}), "
            "which are hardly classes. Choose another column.",
        )
    if found <= set(order):
        return [each for each in dict.fromkeys(order) if each in found]
    are_numbers = all(re.fullmatch(r"-?\d{1,18}", each) for each in found)
    return sorted(found, key=lambda each: (int(each) if are_numbers else 0, each))


def doubts_about(classes: Sequence[str]) -> Iterator[str]:
    if blanks := [each for each in classes if each.lower() in _NO_VALUE]:
        yield f"'{blanks[0]}' was taken as a class. If it means no label, empty those cells."
    names, parts = set(classes), {name: re.split(r"\s*[ ,;|]\s*", name) for name in classes}
    if joined := [name for name, own in parts.items() if own[1:] and names.issuperset(own)]:
        yield f"'{joined[0]}' was taken as one class, though it looks like several."


def with_one_class_a_name(manifest: Manifest, *, is_asked_for: bool) -> Manifest:
    """Names that differ only in capitals or spaces keep the first of their spellings."""
    spellings: dict[str, list[str]] = {}
    for name in manifest.classes:
        spellings.setdefault(plain_spelling(name), []).append(name)
    if not (twins := [names for names in spellings.values() if names[1:]]):
        return manifest
    shown = first_few(" and ".join(f"'{name}'" for name in names) for names in twins)
    are_symbols = any(len(names[0].strip()) <= _LONGEST_SYMBOL for names in twins)
    if len(spellings) < 2 or (are_symbols and not is_asked_for):
        raise ConfigError(
            ("data", "merge_classes"),
            f"it is unclear whether {shown} are one class. If so, --set data.merge_classes=true. "
            "If not, --set data.merge_classes=false.",
        )
    kept = {name: names[0] for names in spellings.values() for name in names}

    def renamed(sample: Sample) -> Sample:
        return sample._replace(label=kept[sample.label])

    return replace(
        manifest,
        classes=list(dict.fromkeys(kept.values())),
        listed=list(map(renamed, manifest.listed)),
        unpack=lambda: map(renamed, manifest.unpack()),
    ).remarking(f"Took {shown} as one class. To keep them apart, --set data.merge_classes=false.")
