"""Pareto-aware early stopping: a trial answers only to those that cost no more than it does."""

from collections.abc import Sequence

from search.strategy.curves import Curve, Forecaster

FINISHERS_BEFORE_STOPPING = 3
_ROOM = 1.0  # in spreads of the forecast
# Shares of the epochs. The first two validations say little unless they come late, and near the
# end finishing costs less than a mistake.
_EARLIEST = 0.07
_EARLIEST_FOR_FIRST_VALIDATIONS = 0.33
_LATEST = 0.8


def should_stop(trial: Curve, others: Sequence[Curve]) -> bool:
    """Whether `trial`, with room for noise and a slow start, will stay off the front."""
    forecast = Forecaster(others)
    if len(forecast.finished) < FINISHERS_BEFORE_STOPPING or not trial.progress:
        return False
    rivals = [each for each in forecast.finished if each.costs_no_more_than(trial)]
    now = trial.progress[-1]
    earliest = _EARLIEST if len(trial.progress) > 2 else _EARLIEST_FOR_FIRST_VALIDATIONS
    if not rivals or not earliest <= now <= _LATEST:
        return False
    best = max(rivals, key=lambda each: each.scores[-1])
    mean, spread = forecast(trial)
    return not trial.leads(rivals) and mean + _ROOM * spread < best.scores[-1]
