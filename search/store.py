"""The Optuna database: the only record of a search. Everything else is rebuilt from it."""

import dataclasses
import time
import uuid
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import DatabaseError

from polynas.config.document import leaves
from polynas.config.resolve import Config
from polynas.cost import Costs
from polynas.errors import InputError
from search.records import Record
from search.samplers import distributions_of
from search.space import Candidate, Space
from workers.results import Report

FORMAT_VERSION = 1

_STUDY = "search"
_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED}
# A search may be renamed, extended, given another sampler, or have its data moved.
_FREE_TO_CHANGE = ("name", "search.", "data.path")


class Store:
    def __init__(self, file: Path, space: Space, data_digest: str) -> None:
        self._space = space
        self.data_digest = data_digest
        self._distributions = distributions_of(space)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            self._storage = RDBStorage(URL.create("sqlite", database=str(file)).render_as_string())
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_STUDY,
                directions=space.goals.directions,
                load_if_exists=True,
            )
        except DatabaseError as error:
            raise InputError(f"{file} cannot be opened: {error.orig}.") from None
        self.search_id = self._claim(file.parent, data_digest)
        trials = self._study.get_trials(deepcopy=False)
        self._trial_ids = [trial._trial_id for trial in trials]
        self.records = [_record(trial) for trial in trials]
        for trial, record in zip(trials, self.records, strict=True):
            if not trial.state.is_finished():
                self._settle(record)  # a driver may have died between its two writes

    def add(self, candidate: Candidate, sampler_state: dict[str, int]) -> Record:
        record = Record(len(self.records), candidate, time.time(), sampler_state)
        # One transaction, so a crash leaves the whole trial or nothing.
        trial = optuna.create_trial(
            state=TrialState.RUNNING,
            params=dict(candidate.point),
            distributions={name: self._distributions[name] for name in candidate.point},
            user_attrs={
                "config": candidate.config.to_tree(),
                "costs": dataclasses.asdict(candidate.costs),
                "searched": candidate.searched,
                "baseline": candidate.baseline,
                "started": record.started,
                "sampler_state": sampler_state,
            },
        )
        self._trial_ids.append(self._storage.create_new_trial(self._study._study_id, trial))
        self.records.append(record)
        return record

    def update(self, number: int, report: Report) -> Record:
        record = self.records[number].changed(**report)
        self._storage.set_trial_user_attr(self._trial_ids[number], "report", dict(report))
        self._settle(record)
        self.records[number] = record
        return record

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _settle(self, record: Record) -> None:
        """Give a finished trial Optuna's own state and values, for Optuna's own tools."""
        if record.status == "running":
            return
        state = _OPTUNA_STATES.get(record.status, TrialState.FAIL)
        values = [record.metrics[name] for name in self._space.goals.objectives]
        # Only a baseline can lack an objective, as a ReLU network lacks a degree.
        known = [float("inf") if value is None else float(value) for value in values]
        self._storage.set_trial_state_values(
            self._trial_ids[record.number], state, known if state == TrialState.COMPLETE else None
        )

    def _claim(self, folder: Path, data_digest: str) -> str:
        """Mark a new database as this search's, or make sure that an old one is."""
        tree = self._space.to_tree()
        stored = self._study.user_attrs.get("polynas")
        if stored is None:
            stored = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex, "data": data_digest}
        elif stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer polynas. Upgrade to open it.")
        elif changes := _changes(stored["space"], tree):
            raise InputError(
                f"{folder} holds a search of a different space:\n{changes}\n"
                "Undo the change to continue it, or start another with --out."
            )
        elif stored["data"] != data_digest:
            raise InputError(
                f"{folder} holds a search on other data than is now in {self._space.task.label}. "
                "Start another with --out."
            )
        self._study.set_user_attr("polynas", stored | {"space": tree})
        return str(stored["id"])


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    old, new = leaves(before), leaves(after)
    return "\n".join(
        f"  {key}: was {old.get(key, 'not set')}, now {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key, ...) != new.get(key, ...) and not key.startswith(_FREE_TO_CHANGE)
    )


def _record(trial: FrozenTrial) -> Record:
    stored = trial.user_attrs
    candidate = Candidate(
        Config.from_tree(stored["config"]),
        Costs(**stored["costs"]),
        trial.params,
        stored["searched"],
        stored["baseline"],
    )
    record = Record(trial.number, candidate, stored["started"], stored["sampler_state"])
    return record.changed(**stored["report"]) if "report" in stored else record
