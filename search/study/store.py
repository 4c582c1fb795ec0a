"""The Optuna database: the only record of a search. Everything else is rebuilt from it."""

import dataclasses
import time
import uuid
from typing import Any

import optuna
from optuna.trial import TrialState

from polynas.config.document import leaves
from polynas.cost.latency import latency_device
from polynas.errors import InputError
from search.space.candidate import Candidate
from search.space.distributions import distributions_of
from search.space.space import Space
from search.study.database import Database
from search.study.optuna_internals import add_trial
from search.study.records import Record
from search.study.stored import (
    FINAL_STUDY,
    FORMAT_VERSION,
    SPLIT_SIZES,
    STUDY,
    description_of,
    he_costs_of,
    read_records,
    read_trials,
)
from workers.results import Report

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
        started: float | None = None,
    ) -> None:
        """`started` is when this launch began, by `time.monotonic()`."""
        self._database = database
        self._space = space
        self.data_digest = data_digest
        self.is_final = is_final
        self._distributions = distributions_of(space.template)
        self._storage = database.open()
        self._search = self._study = self._load(STUDY, space.goals.directions)
        with database.writing():
            described = self._claim(data_digest, artifacts)
        self.search_id = str(described["id"])
        self.artifacts: str | None = described["artifacts"]
        if is_final:
            self._study = self._load(FINAL_STUDY, ["maximize"])
            self.search_id += "-final"
        self._seconds: float = self._study.user_attrs.get("seconds", 0.0)
        self.origin = (time.monotonic() if started is None else started) - self._seconds
        """Of a clock that runs on from earlier launches, as the count of trials does."""
        trials = read_trials(self._storage, self._study)
        self._trial_ids = [each.trial_id for each in trials]
        self.records = [each.record for each in trials]
        for trial in trials:
            if not trial.is_settled:
                self._settle(trial.record)  # a driver may have died between its two writes

    def note_time(self, now: float, precision: float = 0) -> None:
        if now - self.origin > self._seconds + precision:
            with self._database.writing():
                self._study.set_user_attr("seconds", now - self.origin)
            self._seconds = now - self.origin

    def note_split_sizes(self, sizes: dict[str, int]) -> None:
        with self._database.writing():
            self._search.set_user_attr(SPLIT_SIZES, sizes)

    @property
    def split_sizes(self) -> dict[str, int]:
        return dict(self._search.user_attrs.get(SPLIT_SIZES, {}))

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
            self._trial_ids.append(add_trial(self._study, trial))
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
        name = STUDY if self.is_final else FINAL_STUDY
        return read_records(self._storage, self._database.prefix + name)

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
        stored = description_of(self._study, database)
        if stored is None:
            stored = {"id": uuid.uuid4().hex, "data": data_digest}
            stored["he_costs"] = dataclasses.asdict(self._space.he_costs)
        elif changes := _changes(stored["space"], tree):
            raise InputError(
                f"{database} holds a search of a different space:\n{changes}\n"
                "To continue it, undo the change or give --space the space.yaml in its run folder. "
                f"Or start another with {another}."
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
        self._space.keep_scale(he_costs_of(stored))
        stored["he_costs"] = dataclasses.asdict(self._space.he_costs)
        if artifacts not in (None, stored.setdefault("artifacts", artifacts)):
            kept = stored["artifacts"] or "its run folder"
            raise InputError(f"this search keeps its artifacts in {kept}. Leave out --artifacts.")
        home = str(self._space.document.folder)  # where a user's builder may be
        stored |= {"space": tree, "home": home, "classes": self._space.task.facts.classes}
        stored["format_version"] = FORMAT_VERSION  # so that an older release leaves it alone
        self._study.set_user_attr("polynas", stored)
        return stored


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    old, new = leaves(before), leaves(after)
    return "\n".join(
        f"  {key}: was {old.get(key, 'not set')}, now {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key, ...) != new.get(key, ...) and not key.startswith(_FREE_TO_CHANGE)
    )
