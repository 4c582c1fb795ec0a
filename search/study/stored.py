"""Reads a search back from its database. It does not need the data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import optuna
from optuna.storages import RDBStorage

from polynas.checksums import CHECKSUM, is_intact, sha256_of, without_checksum
from polynas.config.datasets import dataset_named
from polynas.config.document import Document
from polynas.config.resolve import Config
from polynas.cost.figures import Costs
from polynas.errors import InputError, require_known_version
from polynas.he.timing import OperationCosts
from search.space.candidate import Candidate
from search.space.dimensions import Point
from search.space.goals import Goals
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.optuna_internals import trial_rows
from search.study.records import Record
from search.study.upgrades import upgraded_description, upgraded_sizes, upgraded_trial
from workers.results import Report
from workers.sharing.plans import part_from_tree

FORMAT_VERSION = 3
STUDY, FINAL_STUDY = "search", "final"
DESCRIPTION, SIZES, PART = "polynas", "sizes", "part"
FIXED_ATTRIBUTES = (
    "config",
    "costs",
    "latency_ms",
    "searched",
    "baseline",
    "started",
    "sampler_state",
)


class Sizes(NamedTuple):
    """Of the data, as far as they were noted."""

    splits: dict[str, int] = {}  # noqa: RUF012 (it is never changed)
    validated: tuple[int, ...] = ()  # for each class

    @classmethod
    def of(cls, study: optuna.Study) -> "Sizes":
        noted = _checked(upgraded_sizes(study.user_attrs))
        return cls(noted["splits"], tuple(noted["validated"]))

    def trained_on(self, config: Config, classes: int) -> int:
        everything = self.splits.get("train", sys.maxsize)
        return min((config.data.train_per_class or everything) * classes, everything)


class StoredRun(NamedTuple):
    search_id: str
    document: Document  # the space
    classes: int
    records: list[Record]
    finals: list[Record]  # what `finalize` has trained
    sizes: Sizes
    he_costs: OperationCosts
    data_digest: str
    artifacts: str | None

    def space(self, data: str | None) -> Space:
        """With `data` as the place where its data now is."""
        section = self.document.tree["data"]
        if data is not None:
            path = None if dataset_named(data) else str(Path(data).expanduser().resolve())
            self.document.assign(("data", "path"), path, "--data")
        elif "path" in section and not Path(section["path"]).exists():
            raise InputError(
                f"the data is no longer in {section['path']}. Say where it is with --data."
            )
        space = Space(self.document)
        space.keep_scale(self.he_costs)
        return space


class StoredTrial(NamedTuple):
    trial_id: int  # Optuna's
    is_settled: bool  # whether Optuna has it as finished
    record: Record


def read_run(folder: RunFolder, study_db: str | None = None) -> StoredRun:
    database = Database.of(folder, study_db)
    with _opened(folder, database) as (storage, study, stored):
        names, lead = (STUDY, FINAL_STUDY), Goals.parse(stored["space"]).lead
        records, finals = (read_records(storage, database.prefix + x, lead) for x in names)
        document = Document.of(stored["space"], f"the search in {folder.path}")
        document.folder = Path(stored["home"])
        return StoredRun(
            stored["id"],
            document,
            stored["classes"],
            records,
            finals,
            Sizes.of(study),
            OperationCosts.from_tree(stored["he_costs"]),
            stored["data"],
            stored["artifacts"],
        )


def read_description(folder: RunFolder, database: Database) -> dict[str, Any]:
    with _opened(folder, database) as (_, _, stored):
        return stored


@contextmanager
def _opened(
    folder: RunFolder, database: Database
) -> Iterator[tuple[RDBStorage, optuna.Study, dict[str, Any]]]:
    if database.is_missing:
        raise lack_of_a_study(folder, database)
    storage = database.open(create=False)
    try:
        with database.reading():
            study = _existing(storage, database.prefix + STUDY)
            if study is None or (stored := description_of(study, database, folder)) is None:
                raise lack_of_a_study(folder, database)
            yield storage, study, stored
    finally:
        storage.engine.dispose()


def lack_of_a_study(folder: RunFolder, database: Database) -> InputError:
    if not folder.has_results:
        return InputError(f"{folder.path} is not a run folder.")
    return database.damaged(f"it does not hold the search whose results are in {folder.path}")


def description_of(
    study: optuna.Study, database: Database, folder: RunFolder
) -> dict[str, Any] | None:
    if DESCRIPTION not in study.user_attrs:
        return None
    stored = _checked(study.user_attrs[DESCRIPTION])
    require_known_version(stored["format_version"], FORMAT_VERSION, database)
    if folder.owner not in (None, (stored := upgraded_description(stored))["first_id"]):
        raise database.damaged(f"it holds another search than the one in {folder.path}")
    return stored


def read_records(storage: RDBStorage, study_name: str, lead: str) -> list[Record]:
    study = _existing(storage, study_name)
    return [] if study is None else [each.record for each in read_trials(storage, study, lead)]


def read_trials(storage: RDBStorage, study: optuna.Study, lead: str) -> list[StoredTrial]:
    trials: list[StoredTrial] = []
    for at, number, state, point, attributes in trial_rows(storage, study):
        record = _record(number, point, attributes, lead)
        if number != len(trials) or (state.is_finished() and "report" not in attributes):
            raise ValueError(f"a part of trial {len(trials)} is missing")
        trials.append(StoredTrial(at, state.is_finished(), record))
    return trials


def checksum_of(point: Point, attributes: dict[str, Any]) -> str:
    """Of what never changes in a trial. Optuna keeps a number as a float, and may round it."""
    rounded = {k: x if isinstance(x, str) else f"{x:.9g}" for k, x in point.items()}
    names = (*FIXED_ATTRIBUTES, *[PART] * (PART in attributes))
    return sha256_of([rounded, *(attributes[name] for name in names)])


def _checked(tree: dict[str, Any]) -> dict[str, Any]:
    if not is_intact(tree):
        raise ValueError("a record does not match its checksum")
    return without_checksum(tree)


def _existing(storage: RDBStorage, name: str) -> optuna.Study | None:
    try:
        return optuna.load_study(study_name=name, storage=storage)
    except KeyError:
        return None


def _record(number: int, point: Point, stored: dict[str, Any], lead: str) -> Record:
    if CHECKSUM in stored and stored[CHECKSUM] != checksum_of(point, stored):
        raise ValueError(f"trial {number} does not match its checksum")
    if "report" in stored:
        stored["report"] = _checked(stored["report"])
    stored = upgraded_trial(stored)
    candidate = Candidate(
        Config.from_tree(stored["config"]),
        Costs(**stored["costs"]),
        point,
        stored["searched"],
        stored["baseline"],
        stored["latency_ms"],
        part_from_tree(stored[PART]) if PART in stored else None,
    )
    record = Record(number, candidate, stored["started"], stored["sampler_state"], lead=lead)
    return record.reported(cast(Report, stored["report"])) if "report" in stored else record
