"""What the searched keys have to do with divergence."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from search.study.records import Record

_CONDITIONS = 4
_THRESHOLDS = 100

Column = NDArray[np.float64]


class Condition(NamedTuple):
    text: str
    diverged: int
    trials: int
    diverged_elsewhere: int
    trials_elsewhere: int


def where_trials_diverge(records: Sequence[Record]) -> list[Condition]:
    """For each key, the one condition that best picks out the diverged trials. The best first."""
    ended = [x for x in records if x.status in ("complete", "stopped", "diverged")]
    ended = [each for each in ended if each.candidate.searched]
    diverged = np.array([each.status == "diverged" for each in ended])
    if diverged.all() or not diverged.any():
        return []
    best = []
    for key, values in _values(ended).items():
        own = diverged[_have(ended, key)]
        if own.all() or not own.any():
            continue
        scored = [
            (np.corrcoef(inside, own)[0, 1], text, inside, own)
            for text, inside in _conditions(key, values)
            if inside.any() and not inside.all()
        ]
        best.append(max(scored, key=lambda each: each[0]))
    best.sort(key=lambda each: -each[0])
    return [
        Condition(text, *(int(x.sum()) for x in (own[on], on, own[~on], ~on)))
        for correlation, text, on, own in best[:_CONDITIONS]
        if correlation > max(best[0][0] / 2, 0)
    ]


def _values(records: Sequence[Record]) -> dict[str, list[Any]]:
    """Of each key that varies, in the trials that have it."""
    values: dict[str, list[Any]] = {}
    for key, value in (item for each in records for item in each.candidate.searched.items()):
        values.setdefault(key, []).append(value)
    return {key: each for key, each in values.items() if len(set(map(repr, each))) > 1}


def _have(records: Sequence[Record], key: str) -> NDArray[np.bool_]:
    return np.array([key in each.candidate.searched for each in records])


def _as_numbers(values: list[Any]) -> Column | None:
    is_numeric = all(type(each) in (int, float) for each in values)
    return np.array(values, dtype=float) if is_numeric and len(set(values)) > 1 else None


def _conditions(key: str, values: list[Any]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    if (numbers := _as_numbers(values)) is None:
        texts = np.array([str(x).lower() if isinstance(x, bool | None) else str(x) for x in values])
        yield from ((f"{key} = {each}", texts == each) for each in np.unique(texts))
        return
    shares = np.linspace(0, 1, _THRESHOLDS)
    for threshold in np.unique(np.quantile(numbers, shares, method="nearest")):
        yield f"{key} ≥ {threshold:.3g}", numbers >= threshold
        yield f"{key} ≤ {threshold:.3g}", numbers <= threshold
