"""A space's dimensions in Optuna's terms."""

from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from search.space.dimensions import Choice, Dimension, dimensions


def distributions_of(template: Any) -> dict[str, BaseDistribution]:
    return {each.name: _distribution(each) for each, _ in dimensions(template)}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.ends())
    low, high, step = dimension.low, dimension.high, dimension.step
    if dimension.is_integer:
        return IntDistribution(int(low), int(high), dimension.log, int(step or 1))
    return FloatDistribution(low, high, dimension.log, None if low == high else step)
