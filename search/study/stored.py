"""Reads a search back from its database. It does not need the data."""

from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.storages import RDBStorage

from polynas.config.document import Document
from polynas.config.resolve import Config
from polynas.cost.figures import Costs
from polynas.errors import InputError, require_known_version
from polynas.he.timing import OperationCosts, operation_costs
from search.space.candidate import Candidate
from search.space.dimensions import Point
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.optuna_internals import trial_rows
from search.study.records import Record

FORMAT_VERSION = 2  # it says whether a trial is paused, and how he_seconds is estimated
STUDY, FINAL_STUDY = "search", "final"
SPLIT_SIZES = "split_sizes"


class StoredRun(NamedTuple):
    search_id: str
    document: Document  # the space
    classes: int
    records: list[Record]
    finals: list[Record]  # what `finalize` has trained
    split_sizes: dict[str, int]
    he_costs: OperationCosts


class StoredTrial(NamedTuple):
    trial_id: int  # Optuna's
    is_settled: bool  # whether Optuna has it as finished
    record: Record


def read_run(folder: RunFolder, study_db: str | None = None) -> StoredRun:
    not_a_run = InputError(f"{folder.path} is not a run folder.")
    if (database := Database.of(folder, study_db)).is_missing:
        raise not_a_run
    storage = database.open()
    try:
        study = _existing(storage, database.prefix + STUDY)
        if study is None or (stored := description_of(study, database)) is None:
            raise not_a_run
        records, finals = (read_records(storage, database.prefix + x) for x in (STUDY, FINAL_STUDY))
        split_sizes = study.user_attrs.get(SPLIT_SIZES, {})
    finally:
        storage.engine.dispose()
    document = Document.of(stored["space"], str(folder.space))
    document.folder = Path(stored["home"])
    return StoredRun(
        stored["id"], document, stored["classes"], records, finals, split_sizes, he_costs_of(stored)
    )


def description_of(study: optuna.Study, database: Database) -> dict[str, Any] | None:
    stored: dict[str, Any] | None = study.user_attrs.get("polynas")
    if stored is not None:
        require_known_version(stored["format_version"], FORMAT_VERSION, database)
    return stored


def he_costs_of(description: dict[str, Any]) -> OperationCosts:
    """Those that the search began with. Format 1 did not note them, and had only SEAL's."""
    stored = description.get("he_costs")
    return operation_costs("seal") if stored is None else OperationCosts(**stored)


def read_records(storage: RDBStorage, study_name: str) -> list[Record]:
    study = _existing(storage, study_name)
    return [] if study is None else [each.record for each in read_trials(storage, study)]


def read_trials(storage: RDBStorage, study: optuna.Study) -> list[StoredTrial]:
    return [
        StoredTrial(at, state.is_finished(), _record(number, point, attributes))
        for at, number, state, point, attributes in trial_rows(storage, study)
    ]


def _existing(storage: RDBStorage, name: str) -> optuna.Study | None:
    try:
        return optuna.load_study(study_name=name, storage=storage)
    except KeyError:
        return None


def _record(number: int, point: Point, stored: dict[str, Any]) -> Record:
    candidate = Candidate(
        Config.from_tree(stored["config"]),
        Costs(**stored["costs"]),
        point,
        stored["searched"],
        stored["baseline"],
        stored["latency_ms"],
    )
    record = Record(number, candidate, stored["started"], stored["sampler_state"])
    return record.reported(stored["report"]) if "report" in stored else record
