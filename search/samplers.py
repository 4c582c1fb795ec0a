"""A space in Optuna's terms, and Optuna's samplers by name."""

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler

from search.space import Space
from search.space.dimensions import Choice, Dimension, dimensions

# Optuna's 50 would leave a search of the usual length with one or two generations.
_POPULATION = 20


def make_sampler(name: str, seed: int) -> BaseSampler:
    match name:
        case "auto" | "tpe":
            return TPESampler(seed=seed)
        case "nsga2":
            return NSGAIISampler(population_size=_POPULATION, seed=seed)
        case "gp":
            return GPSampler(seed=seed)
    return RandomSampler(seed=seed)


def distributions_of(space: Space) -> dict[str, BaseDistribution]:
    return {each.name: _distribution(each) for each, _ in dimensions(space.template)}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.ends())
    low, high, step = dimension.low, dimension.high, dimension.step
    if dimension.is_integer:
        return IntDistribution(int(low), int(high), dimension.log, int(step or 1))
    return FloatDistribution(low, high, dimension.log, None if low == high else step)
