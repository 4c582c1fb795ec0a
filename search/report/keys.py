"""What the searched keys have to do with accuracy, and with divergence."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold

from search.strategy.curves import Forecaster
from search.study.records import Record

FEWEST_TRIALS = 12  # to say which keys matter

_MOST_TRIALS = 600  # more would only take longer
_FOLDS, _TREES, _SHUFFLES = 4, 40, 3
_CONDITIONS = 4
_THRESHOLDS = 100

Column = NDArray[np.float64]


class Importance(NamedTuple):
    explained: float  # the share of variance that a model predicts in trials it has not seen
    losses: dict[str, float]  # how much of that goes with each key, most first


class Condition(NamedTuple):
    text: str
    diverged: int
    trials: int
    diverged_elsewhere: int
    trials_elsewhere: int


def importance(records: Sequence[Record]) -> Importance | None:
    """Shuffles each key in held-out trials, and sees how much worse a forest predicts them.

    Stopped trials count at their forecast, or the settings that get trials stopped would be missed.
    A key that only some trials have, such as one family's, is shuffled among those.
    """
    ended = [x for x in records if x.status in ("complete", "stopped") and x.candidate.searched]
    measured = [each for each in ended if each.accuracy is not None]
    measured = measured[:: 1 + len(measured) // _MOST_TRIALS]
    if len(measured) < FEWEST_TRIALS or not (columns := _columns(measured)):
        return None
    curves = [each.curve() for each in measured]
    # As ranks, since a few disasters would otherwise be all the variance that there is.
    _, ranks = np.unique([x.mean for x in map(Forecaster(curves), curves)], return_inverse=True)
    if not ranks.any():
        return None
    x = np.column_stack([column for each in columns.values() for column in each])
    owners = np.repeat(list(columns), [len(each) for each in columns.values()])
    has = {key: _have(measured, key) for key in columns}
    rng, errors = np.random.default_rng(0), np.zeros(1 + len(columns))
    for seen, unseen in KFold(_FOLDS, shuffle=True, random_state=0).split(x):
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, random_state=0)
        held = np.tile(x[unseen], (_SHUFFLES, 1))
        variants = [held]
        for key in columns:
            order, rows = np.arange(len(held)), np.flatnonzero(np.tile(has[key][unseen], _SHUFFLES))
            order[rows] = rng.permutation(rows)
            variants.append(np.where(owners == key, held[order], held))
        guesses = forest.fit(x[seen], ranks[seen]).predict(np.vstack(variants))
        misses = guesses.reshape(len(variants), _SHUFFLES, -1) - ranks[unseen]
        errors += (misses**2).mean(axis=1).sum(axis=1) / (len(ranks) * ranks.var())
    losses = dict(zip(columns, np.maximum(errors[1:] - errors[0], 0).tolist(), strict=True))
    return Importance(1 - errors[0], dict(sorted(losses.items(), key=lambda each: -each[1])))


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


def _columns(records: Sequence[Record]) -> dict[str, list[Column]]:
    columns, rng = {}, np.random.default_rng(0)
    for key, values in _values(records).items():
        # A trial without the key borrows a value at random. A blank would give away its family.
        own, has = iter(values), _have(records, key)
        values = [next(own) if each else values[rng.integers(len(values))] for each in has]
        numbers = _as_numbers(values)
        choices = (inside.astype(float) for _, inside in _conditions(key, values))
        columns[key] = list(choices) if numbers is None else [numbers]
    return columns


def _conditions(key: str, values: list[Any]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    if (numbers := _as_numbers(values)) is None:
        texts = np.array([str(x).lower() if isinstance(x, bool | None) else str(x) for x in values])
        yield from ((f"{key} = {each}", texts == each) for each in np.unique(texts))
        return
    shares = np.linspace(0, 1, _THRESHOLDS)
    for threshold in np.unique(np.quantile(numbers, shares, method="nearest")):
        yield f"{key} ≥ {threshold:.3g}", numbers >= threshold
        yield f"{key} ≤ {threshold:.3g}", numbers <= threshold
