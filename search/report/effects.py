"""What each choice is worth: least squares on the keys.

Costs are no regressors, since they follow from the keys. What a choice is worth at equal cost is
another contrast of the same fit: the choice, with the sizes cut back until it costs no more.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polynas.output.text import as_written
from search.space.goals import Goals
from search.space.kinds import is_size
from search.study.records import Record, log_costs

Floats = NDArray[np.float64]

NOT_ENOUGH = "not enough trials"
_FEWEST_OF_A_VALUE, _FEWEST_SPARE = 3, 4  # trials, the latter beyond one for each unknown
_MOST_LEVELS = 4  # of a number, before it counts as a range
_WORTH_ADJUSTING = 0.1  # a change in the log of the cost


class Effect(NamedTuple):
    key: str
    start: str
    end: str
    trials: int  # complete ones that have the key
    size: float | None = None  # of going from `start` to `end`
    low: float | None = None  # and `high`: its 95% interval
    high: float | None = None
    verdict: str = NOT_ENOUGH
    cost: float | None = None  # the factor by which it changes
    at_equal_cost: float | None = None  # where that differs, and sizes were searched too
    at_equal_cost_margin: float | None = None

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("better", "worse")


class _Contrast(NamedTuple):
    effect: Effect
    weights: Floats  # of the columns
    is_supported: bool


class _Fit:
    """Least squares. Off a balanced grid, a variance is at least HC2's, for uneven noise."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self._x, self._inverse = x, np.linalg.pinv(x, rcond=1e-9)
        self.coefficients = self._inverse @ y
        leverages = np.einsum("ij,ji->i", x, self._inverse)
        squares, self.spare = (y - x @ self.coefficients) ** 2, len(y) - round(leverages.sum())
        self._even, self._uneven = (
            squares.sum() / max(self.spare, 1),
            squares / np.maximum(1 - leverages, 1e-6) * (np.ptp(leverages) > 1e-6),
        )

    def reach(self, weights: Floats) -> float:
        """The variance for noise of 1. It is infinite if the trials cannot tell."""
        rows = weights @ self._inverse
        return float(rows @ rows) if np.allclose(rows @ self._x, weights, atol=1e-6) else np.inf

    def variance(self, weights: Floats) -> float:
        squares = (weights @ self._inverse) ** 2
        return float(max(squares.sum() * self._even, squares @ self._uneven))


class _Model:
    """Trials are stopped by their early readings, so the complete ones are no fair sample.

    Where some were, an effect is that on the first reading, which all have, times what a reading
    is worth at the end, plus the effect on the end among trials with equal readings.
    """

    def __init__(self, x: Floats, trials: Sequence[Record]) -> None:
        done = np.array([each.status == "complete" for each in trials])
        scores = np.array([each.score for each in trials], float)[done]
        readings = np.array([each.readings[0][1] for each in trials])
        self._early = None if done.all() else _Fit(x, readings)
        self._late = _Fit(np.c_[x, readings * (not done.all())][done], scores)
        self.spare = self._late.spare

    def reach(self, weights: Floats) -> float:
        return self._late.reach(np.r_[weights, 0])

    def estimate(self, weights: Floats) -> tuple[float, float]:
        """With its standard error."""
        early, late = self._early, self._late
        whole = np.r_[weights, 0 if early is None else weights @ early.coefficients]
        variance = late.variance(whole)
        variance += 0 if early is None else late.coefficients[-1] ** 2 * early.variance(weights)
        return float(whole @ late.coefficients), float(np.sqrt(variance))


def effects_of(records: Sequence[Record], goals: Goals) -> list[Effect]:
    """The clearest keys first. A verdict allows for the number of comparisons."""
    if not (heirs := [each for each in records if each.can_inherit]):
        return _effects_among(records, goals)
    # All readings of a kind share the luck of one training, so only scouts can compare kinds.
    of_kinds = _effects_among([x for x in records if x.candidate.weights == "scout"], goals)
    found = [x for x in _effects_among(heirs, goals) if is_size(x.key)]
    found += (each for each in of_kinds if not is_size(each.key))
    return sorted(found, key=lambda each: each.size is None)


def _effects_among(records: Sequence[Record], goals: Goals) -> list[Effect]:
    from scipy.special import stdtrit

    trials = [
        x
        for x in records
        if x.status in ("complete", "stopped") and x.readings and not x.is_baseline
    ]
    x, contrasts, is_a_size = _design(trials)
    if not contrasts or not any(each.status == "complete" for each in trials):
        return [each.effect for each in contrasts]
    model, costs = _Model(x, trials), _log_costs(trials, goals)
    dearer = np.asarray(np.linalg.lstsq(x, costs)[0], float)
    growth = _growth(x, dearer, np.array(is_a_size))
    found = []
    for effect, own, is_supported in contrasts:
        weights = np.pad(own, (0, x.shape[1] - len(own)))
        if is_supported and model.spare >= _FEWEST_SPARE and np.isfinite(model.reach(weights)):
            usual, strict = stdtrit(model.spare, [0.975, 1 - 0.025 / len(contrasts)])
            (size, error), rise = model.estimate(weights), float(weights @ dearer)
            verdict, margin = _verdict(size, usual * error, strict * error), usual * error
            effect = Effect(*effect[:4], size, size - margin, size + margin, verdict, np.exp(rise))
            is_tradable = not is_size(effect.key) and abs(rise) > _WORTH_ADJUSTING
            if is_tradable and growth.any() and np.isfinite(model.reach(growth)):
                size, error = model.estimate(weights - rise * growth)
                effect = effect._replace(at_equal_cost=size, at_equal_cost_margin=usual * error)
        found.append(effect)
    order: dict[str, float] = {}
    for each in found:
        clarity = -1 if each.size is None else abs(each.size) + each.is_clear
        order[each.key] = max(order.get(each.key, -1), clarity)
    return sorted(found, key=lambda each: (-order[each.key], each.key))


def _design(trials: Sequence[Record]) -> tuple[Floats, list[_Contrast], list[bool]]:
    """A key that only some trials have, such as one family's, is centred among those."""
    blocks, contrasts, width = [np.ones((len(trials), 1))], [], 1
    is_a_size = [False]
    choices = [each.candidate.choices for each in trials]
    done = np.array([each.status == "complete" for each in trials], bool)
    for key in dict.fromkeys(key for each in choices for key in each):
        has = np.array([key in each for each in choices])
        values = [each[key] for each in choices if key in each]
        if len(set(map(repr, values))) < 2:
            continue
        is_range = all(type(x) in (int, float) for x in values) and len(set(values)) > _MOST_LEVELS
        own, steps = (_curve if is_range else _levels)(values, done[has])
        block = np.zeros((len(trials), own.shape[1]))
        block[has] = own - own.mean(axis=0)
        for start, end, weights, is_supported in steps:
            effect = Effect(key, start, end, int(done[has].sum()))
            contrasts.append(_Contrast(effect, np.r_[np.zeros(width), weights], is_supported))
        blocks.append(block)
        is_a_size += [is_size(key)] * block.shape[1]
        width += block.shape[1]
    # With shared weights, trials are trained in several ways, and each way has its own level.
    parts = np.array([str(each.candidate.part) for each in trials])
    blocks.append(parts[:, None] == np.unique(parts)[1:])
    return np.hstack(blocks), contrasts, is_a_size + [False] * blocks[-1].shape[1]


_Steps = list[tuple[str, str, Floats, bool]]


def _levels(values: list[Any], done: NDArray[np.bool_]) -> tuple[Floats, _Steps]:
    """Each value against the first that has enough trials."""
    names = np.array(list(map(repr, values)))
    counts, levels = Counter(names[done].tolist()), dict(zip(names.tolist(), values, strict=True))
    if all(type(each) in (int, float) for each in values):
        levels = dict(sorted(levels.items(), key=lambda each: each[1]))
    start = max(levels, key=lambda name: min(counts[name], _FEWEST_OF_A_VALUE))
    others = [name for name in levels if name != start]
    steps = [
        (
            as_written(levels[start]),
            as_written(levels[name]),
            weights,
            min(counts[name], counts[start]) >= _FEWEST_OF_A_VALUE,
        )
        for name, weights in zip(others, np.eye(len(others)), strict=True)
    ]
    return (names[:, None] == others).astype(float), steps


def _curve(values: list[Any], done: NDArray[np.bool_]) -> tuple[Floats, _Steps]:
    """A middle and a high value against a low one, on a parabola: the best is seldom an end."""
    numbers = np.array(values, float)
    scaled = np.log(numbers) if 0 < 5 * numbers.min() < numbers.max() else numbers
    scaled = (scaled - scaled.mean()) / scaled.std()
    columns, order = np.c_[scaled, scaled**2], np.argsort(numbers)
    low, *others = {
        values[x]: x
        for x in order[np.rint(np.array([0.1, 0.5, 0.9]) * (len(order) - 1)).astype(int)]
    }.values()
    is_supported = bool(done.sum() >= 3 * _FEWEST_OF_A_VALUE)
    return columns, [
        (
            as_written(values[low]),
            as_written(values[each]),
            columns[each] - columns[low],
            is_supported,
        )
        for each in others or [order[-1] if numbers[order[-1]] > numbers[low] else order[0]]
    ]


def _verdict(size: float, margin: float, strict_margin: float) -> str:
    """Among many rows, some pass the usual margin by chance."""
    if abs(size) <= max(margin, 1e-9):
        return "within the noise"
    return ("probably " if abs(size) <= strict_margin else "") + ("better" if size > 0 else "worse")


def _log_costs(trials: Sequence[Record], goals: Goals) -> Floats:
    """The mean over the costs that the search has."""
    sized = goals if goals.costs else Goals(("params", "flops"), {})
    return np.array([np.mean(log_costs(each.metrics, sized)) for each in trials])


def _growth(x: Floats, dearer: Floats, is_a_size: NDArray[np.bool_]) -> Floats:
    """The usual change of the sizes that raises the log of the cost by 1, or none."""
    bought = x @ (dearer * is_a_size)
    if bought.std() < _WORTH_ADJUSTING:
        return np.zeros_like(dearer)
    return np.asarray(is_a_size * (x.T @ bought) / (bought @ bought))
