"""Optuna's own samplers, by name."""

from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler

# Optuna's 50 would leave a search of the usual length with one or two generations.
_POPULATION = 20


def make_optuna_sampler(name: str, seed: int) -> BaseSampler:
    match name:
        case "tpe":
            return TPESampler(seed=seed)
        case "nsga2":
            return NSGAIISampler(population_size=_POPULATION, seed=seed)
        case "gp":
            return GPSampler(seed=seed)
    return RandomSampler(seed=seed)
