"""The Optuna database: the only record of a search. Everything else is rebuilt from it."""

import dataclasses
import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from polynas.config.document import Document, leaves
from polynas.config.resolve import Config
from polynas.cost.latency import latency_device
from polynas.errors import InputError
from polynas.metrics import Costs
from search.database import Database
from search.folder import RunFolder
from search.records import Record
from search.space.distributions import distributions_of
from search.space.space import Candidate, Space
from workers.results import Report

FORMAT_VERSION = 1

_STUDY = "search"
_FINAL_STUDY = "final"
_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED}
# A search may be renamed, extended, given another sampler, or have its data moved.
_FREE_TO_CHANGE = ("name", "search.", "data.path")


class Store:
    """The trials of a search or, with `is_final`, the retrainings that follow it."""

    def __init__(
        self,
        database: Database,
        space: Space,
        data_digest: str,
        *,
        artifacts: str | None = None,
        is_final: bool = False,
    ) -> None:
        self._database = database
        self._space = space
        self.data_digest = data_digest
        self.is_final = is_final
        self._distributions = distributions_of(space.template)
        self._storage = database.open()
        self._study = self._load(_STUDY, space.goals.directions)
        with database.writing():
            described = self._claim(data_digest, artifacts)
        self.search_id = str(described["id"])
        self.artifacts: str | None = described["artifacts"]
        if is_final:
            self._study = self._load(_FINAL_STUDY, ["maximize"])
            self.search_id += "-final"
        self.seconds: float = self._study.user_attrs.get("seconds", 0.0)
        """On the clock, over all launches."""
        trials = self._study.get_trials(deepcopy=False)
        self._trial_ids = [trial._trial_id for trial in trials]
        self.records = [_record(trial) for trial in trials]
        for trial, record in zip(trials, self.records, strict=True):
            if not trial.state.is_finished():
                self._settle(record)  # a driver may have died between its two writes

    def note_seconds(self, seconds: float) -> None:
        with self._database.writing():
            self._study.set_user_attr("seconds", seconds)
        self.seconds = seconds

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
                "latency_ms": candidate.latency_ms,
                "searched": candidate.searched,
                "baseline": candidate.baseline,
                "started": record.started,
                "sampler_state": sampler_state,
            },
        )
        with self._database.writing():
            self._trial_ids.append(self._storage.create_new_trial(self._study._study_id, trial))
        self.records.append(record)
        return record

    def update(self, number: int, report: Report) -> Record:
        record = self.records[number].reported(report)
        with self._database.writing():
            self._storage.set_trial_user_attr(self._trial_ids[number], "report", dict(report))
            self._settle(record)
        self.records[number] = record
        return record

    def read_other_half(self) -> list[Record]:
        """A search's final trainings, or the search that final trainings came from."""
        name = _STUDY if self.is_final else _FINAL_STUDY
        return _records(_existing(self._storage, self._database, name))

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _load(self, name: str, directions: Any) -> optuna.Study:
        name = self._database.prefix + name
        with self._database.writing():
            return optuna.create_study(
                storage=self._storage, study_name=name, directions=directions, load_if_exists=True
            )

    def _settle(self, record: Record) -> None:
        """Give a finished trial Optuna's own state and values, for Optuna's own tools."""
        if record.is_unfinished:
            return
        state = _OPTUNA_STATES.get(record.status, TrialState.FAIL)
        names = ("test_accuracy",) if self.is_final else self._space.goals.objectives
        values = [record.metrics.get(name) for name in names]
        # Only a baseline can lack an objective, as a ReLU network lacks a degree.
        known = [float("inf") if value is None else float(value) for value in values]
        self._storage.set_trial_state_values(
            self._trial_ids[record.number], state, known if state == TrialState.COMPLETE else None
        )

    def _claim(self, data_digest: str, artifacts: str | None) -> dict[str, Any]:
        """Mark a new database as this search's, or make sure that an old one is."""
        tree, database = self._space.to_tree(), self._database
        # On a server, it is the name that tells one search from another.
        another = "another name" if database.prefix else "--out"
        stored = _description(self._study, database)
        if stored is None:
            stored = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex, "data": data_digest}
        elif changes := _changes(stored["space"], tree):
            raise InputError(
                f"{database} holds a search of a different space:\n{changes}\n"
                f"Undo the change to continue it, or start another with {another}."
            )
        elif stored["data"] != data_digest:
            raise InputError(
                f"{database} holds a search on other data than is now in {self._space.task.label}. "
                f"Start another with {another}."
            )
        if self._space.measures_latency and not self.is_final:
            device = stored.setdefault("latency_device", latency_device())
            if device != latency_device():
                raise InputError(
                    f"{database} has latencies from {device}, and this is {latency_device()}. "
                    f"Start another search with {another} and --warm-start."
                )
        if artifacts not in (None, stored.setdefault("artifacts", artifacts)):
            kept = stored["artifacts"] or "its run folder"
            raise InputError(f"this search keeps its artifacts in {kept}. Leave out --artifacts.")
        home = str(self._space.document.folder)  # where a user's builder may be
        stored |= {"space": tree, "home": home, "classes": self._space.task.facts.classes}
        self._study.set_user_attr("polynas", stored)
        return stored


class StoredRun(NamedTuple):
    search_id: str
    document: Document  # the space
    classes: int
    records: list[Record]
    finals: list[Record]  # what `finalize` has trained


def read_run(folder: RunFolder, study_db: str | None = None) -> StoredRun:
    """For a reader that does not continue the search, and so needs none of its data."""
    not_a_run = InputError(f"{folder.path} is not a run folder.")
    if (database := Database.of(folder, study_db)).is_missing:
        raise not_a_run
    storage = database.open()
    try:
        study = _existing(storage, database, _STUDY)
        if study is None or (stored := _description(study, database)) is None:
            raise not_a_run
        records, finals = _records(study), _records(_existing(storage, database, _FINAL_STUDY))
    finally:
        storage.engine.dispose()
    document = Document.of(stored["space"], str(folder.space))
    document.folder = Path(stored["home"])
    return StoredRun(stored["id"], document, stored["classes"], records, finals)


def _existing(storage: RDBStorage, database: Database, name: str) -> optuna.Study | None:
    try:
        return optuna.load_study(study_name=database.prefix + name, storage=storage)
    except KeyError:
        return None


def _records(study: optuna.Study | None) -> list[Record]:
    return [] if study is None else [_record(each) for each in study.get_trials(deepcopy=False)]


def _description(study: optuna.Study, database: Database) -> dict[str, Any] | None:
    stored: dict[str, Any] | None = study.user_attrs.get("polynas")
    if stored is not None and stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{database} was written by a newer polynas. Upgrade to open it.")
    return stored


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
        stored["latency_ms"],
    )
    record = Record(trial.number, candidate, stored["started"], stored["sampler_state"])
    return record.reported(stored["report"]) if "report" in stored else record
