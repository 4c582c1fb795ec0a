"""Every use of Optuna's private names."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, json_to_distribution
from optuna.storages import RDBStorage
from optuna.storages._rdb.models import TrialModel, TrialParamModel, TrialUserAttributeModel
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import select

TrialRow = tuple[int, int, TrialState, dict[str, Any], dict[str, Any]]


def add_trial(study: optuna.Study, trial: FrozenTrial) -> int:
    """Return its id, which `Study.add_trial` does not."""
    return study._storage.create_new_trial(study._study_id, trial)


def suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> Any:
    return trial._suggest(name, distribution)


def trial_rows(storage: RDBStorage, study: optuna.Study) -> Iterator[TrialRow]:
    """Id, number, state, params and user attributes. `get_trials` takes five times as long."""
    trial, param, attribute = TrialModel, TrialParamModel, TrialUserAttributeModel
    distribution_of = functools.cache(json_to_distribution)
    attributes: dict[int, dict[str, Any]] = defaultdict(dict)
    params: dict[int, dict[str, Any]] = defaultdict(dict)
    with storage.engine.connect() as connection:

        def rows(*columns: Any) -> Any:
            query = select(trial.trial_id, *columns).where(trial.study_id == study._study_id)
            table = columns[0].class_
            query = query if table is trial else query.join(table)
            return connection.execute(query.order_by(*table.__table__.primary_key)).all()

        # The trials first: a running search may add one, but adds it whole.
        trials = rows(trial.number, trial.state)
        for at, key, value in rows(attribute.key, attribute.value_json):
            attributes[at][key] = json.loads(value)
        for at, name, value, kind in rows(
            param.param_name, param.param_value, param.distribution_json
        ):
            params[at][name] = distribution_of(kind).to_external_repr(value)
    return ((at, number, state, params[at], attributes[at]) for at, number, state in trials)
