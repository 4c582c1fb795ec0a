"""The Optuna database: the only record of a search. Everything else is rebuilt from it."""

import dataclasses
import time
import uuid
from typing import Any

import optuna
from optuna.trial import TrialState

from polynas.behaviour import behaviour_of, require_alike
from polynas.checksums import CHECKSUM, sha256_of, with_checksum
from polynas.config.datasets import LAYOUT_KEYS
from polynas.config.document import leaves
from polynas.cost.latency import latency_device
from polynas.errors import InputError
from polynas.he.timing import OperationCosts
from search.space.candidate import Candidate
from search.space.distributions import distributions_of
from search.space.goals import RUNNABLE, SCORES, Bounds, Goals
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.optuna_internals import add_trial
from search.study.records import Record
from search.study.stored import (
    DESCRIPTION,
    FINAL_STUDY,
    FORMAT_VERSION,
    PART,
    SIZES,
    STUDY,
    Sizes,
    checksum_of,
    description_of,
    lack_of_a_study,
    read_records,
    read_trials,
)
from workers.results import Report
from workers.sharing.plans import part_to_tree

_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED}
# A search may be renamed, extended, given another sampler, or have its data moved. The
# data's digest shows whether other keys for finding it have changed what is found.
_FREE_TO_CHANGE = ("name", "search.", "data.path", *(f"data.{key}" for key in LAYOUT_KEYS))
_WEIGHTS = "search.weights"  # which is not


class Store:
    """The trials of a search or, with `is_final`, the retrainings that follow it."""

    def __init__(
        self,
        database: Database,
        folder: RunFolder,
        space: Space,
        data_digest: str,
        *,
        artifacts: str | None = None,
        is_final: bool = False,
        started: float | None = None,
    ) -> None:
        """`started` is when this launch began, by `time.monotonic()`."""
        self._database, self._folder = database, folder
        self._space = space
        self.data_digest = data_digest
        self.is_final = is_final
        self._distributions = distributions_of(space.template)
        if folder.has_results:
            self._storage = database.open(create=False)
            with database.reading():
                if database.prefix + STUDY not in optuna.get_all_study_names(self._storage):
                    raise lack_of_a_study(folder, database)
        else:
            self._storage = database.open()
        with database.reading():
            self._search = self._study = self._load(STUDY, space.goals.directions)
            stored = description_of(self._study, database, folder)
            trials = read_trials(self._storage, self._study, space.goals.lead)
            self.sizes = Sizes.of(self._study)
        if stored is None and (trials or folder.has_results):
            raise lack_of_a_study(folder, database)
        described = self._claim(stored, data_digest, artifacts, [each.record for each in trials])
        folder.note_owner(described["first_id"])
        require_same_code([each.record for each in trials], space, folder)
        self.search_id = str(described["id"])
        self.artifacts: str | None = described["artifacts"]
        if is_final:
            self._study = self._load(FINAL_STUDY, ["maximize"])
            self.search_id += "-final"
            with database.reading():
                trials = read_trials(self._storage, self._study, space.goals.lead)
        self._seconds: float = self._study.user_attrs.get("seconds", 0.0)
        self.origin = (time.monotonic() if started is None else started) - self._seconds
        """Of a clock that runs on from earlier launches, as the count of trials does."""
        self._trial_ids = [each.trial_id for each in trials]
        self.records = [each.record for each in trials]
        for trial in trials:
            if not trial.is_settled:
                self._settle(trial.record)  # a driver may have died between its two writes

    @property
    def has_ended(self) -> bool:
        """Whether a launch ran out of work, with these same settings and trials."""
        return bool(self._study.user_attrs.get("ended") == self._standing())

    def note_end(self) -> None:
        with self._database.writing():
            self._study.set_user_attr("ended", self._standing())

    def note_time(self, now: float, precision: float = 0) -> None:
        if now - self.origin > self._seconds + precision:
            with self._database.writing():
                self._study.set_user_attr("seconds", now - self.origin)
            self._seconds = now - self.origin

    def note_sizes(self, sizes: Sizes) -> None:
        with self._database.writing():
            self._search.set_user_attr(SIZES, with_checksum(sizes._asdict()))
        self.sizes = sizes

    def pin_teacher(self, teacher: str, digest: str) -> None:
        """Trials that learned from different teachers of one name could not be compared."""
        with self._database.writing():
            if teacher not in (pinned := self._study.user_attrs.get("teachers", {})):
                self._study.set_user_attr("teachers", pinned | {teacher: digest})
        if pinned.get(teacher, digest) != digest:
            raise InputError(
                f"the teacher {teacher} has changed since earlier trials learned from it. "
                "Put it back, or give the new one another name and start again."
            )

    def add(self, candidate: Candidate, sampler_state: dict[str, int]) -> Record:
        record = Record(
            len(self.records), candidate, time.time(), sampler_state, lead=self._space.goals.lead
        )
        attributes = {
            "config": candidate.config.to_tree(),
            "costs": dataclasses.asdict(candidate.costs),
            "latency_ms": candidate.latency_ms,
            "searched": candidate.searched,
            "baseline": candidate.baseline,
            "started": record.started,
            "sampler_state": sampler_state,
        }
        attributes |= {PART: part_to_tree(candidate.part)} if candidate.part else {}
        # One transaction, so a crash leaves the whole trial or nothing.
        trial = optuna.create_trial(
            state=TrialState.RUNNING,
            params=dict(candidate.point),
            distributions={name: self._distributions[name] for name in candidate.point},
            user_attrs=attributes | {CHECKSUM: checksum_of(candidate.point, attributes)},
        )
        with self._database.writing():
            self._trial_ids.append(add_trial(self._study, trial))
        self.records.append(record)
        return record

    def update(self, number: int, report: Report) -> Record:
        if "behaviour" not in report and (known := self.records[number].behaviour):
            report = report | {"behaviour": list(known)}  # the driver's own reports lack it
        record = self.records[number].reported(report)
        with self._database.writing():
            self._storage.set_trial_user_attr(
                self._trial_ids[number], "report", with_checksum(report)
            )
            self._settle(record)
        self.records[number] = record
        return record

    def read_other_half(self) -> list[Record]:
        """A search's final trainings, or the search that final trainings came from."""
        name = STUDY if self.is_final else FINAL_STUDY
        with self._database.reading():
            return read_records(self._storage, self._database.prefix + name, self._space.goals.lead)

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _standing(self) -> str:
        progress = [(each.status, len(each.history)) for each in self.records]
        return sha256_of([self._space.to_tree()["search"], progress])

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
        objectives = map(record.metrics.get, self._space.goals.objectives)
        values = [record.test_score] if self.is_final else list(objectives)
        # Only a baseline can lack an objective, as a ReLU network lacks a degree.
        known = [float("inf") if value is None else float(value) for value in values]
        self._storage.set_trial_state_values(
            self._trial_ids[record.number], state, known if state == TrialState.COMPLETE else None
        )

    def _claim(
        self,
        stored: dict[str, Any] | None,
        data_digest: str,
        artifacts: str | None,
        records: list[Record],
    ) -> dict[str, Any]:
        """Mark a new database as this search's, or make sure that an old one is."""
        tree, database = self._space.to_tree(), self._database
        # On a server, it is the name that tells one search from another.
        another = "another name" if database.prefix else "--out"
        if stored is None:
            stored = dict.fromkeys(("id", "first_id"), uuid.uuid4().hex)
            stored |= {"chosen": self._space.chosen, "artifacts": artifacts}
            stored["he_costs"] = dataclasses.asdict(self._space.he_costs)
        elif changes := _changes(stored["space"], tree):
            raise InputError(
                f"{database} holds a search of a different space:\n{changes}\n"
                "To continue it, undo the change or give --space the space.yaml in its run folder. "
                f"Or start another with {another}."
            )
        elif change := data_change(stored["data"], data_digest):
            raise InputError(
                f"{database} holds a search on other data than is now in {self._space.task.label}: "
                f"{change}. Undo that, or start another with {another}."
            )
        if self._space.shares_weights:
            _require_within_shared_budget(stored, self._space.goals, records, another)
        stored["data"] = data_digest
        if not database.prefix:
            _part_from_original(stored, self._folder)
        if self._space.measures_latency and not self.is_final:
            device = stored.setdefault("latency_device", latency_device())
            if device != latency_device():
                raise InputError(
                    f"{database} has latencies from {device}, and this is {latency_device()}. "
                    f"Start another search with {another} and --warm-start."
                )
        self._space.keep_scale(OperationCosts.from_tree(stored["he_costs"]))
        stored["he_costs"] = dataclasses.asdict(self._space.he_costs)
        if artifacts not in (None, stored["artifacts"]):
            kept = stored["artifacts"] or "its run folder"
            raise InputError(f"this search keeps its artifacts in {kept}. Leave out --artifacts.")
        home = str(self._space.document.folder)  # where a user's builder may be
        stored |= {"space": tree, "home": home, "classes": self._space.task.facts.classes}
        stored["format_version"] = FORMAT_VERSION
        with database.writing():
            self._study.set_user_attr(DESCRIPTION, with_checksum(stored))
        return stored


def data_change(before: str, now: str) -> str | None:
    """Between two digests. Format 1's has only the part before the dot."""
    if before in (now, now.partition(".")[0]):
        return None
    is_same = before.partition(".")[0] == now.partition(".")[0]
    return "its class names or groups differ" if is_same else "its samples or labels differ"


def _part_from_original(stored: dict[str, Any], folder: RunFolder) -> None:
    """A copy gets an id of its own, and with that its own runs in MLflow and its own artifacts.

    A folder that was renamed keeps its inode, and one that was restored keeps its path. Where
    there are both, the restored one keeps the id.
    """
    place = {"path": str(folder.path), "inode": folder.path.stat().st_ino}
    before = stored.get("place", place)
    is_replaced = folder.owner is not None and RunFolder.at(before["path"]).owner == folder.owner
    if before["path"] != place["path"] and (before["inode"] != place["inode"] or is_replaced):
        stored["id"] = uuid.uuid4().hex
    stored["place"] = place


def require_same_code(records: list[Record], space: Space, folder: RunFolder) -> None:
    """Or one front would hold trials of two networks under one name."""
    by_model = {x.candidate.config.model.model_dump_json(): x for x in records if x.behaviour}
    for record in by_model.values():
        model, task = record.candidate.config.model, space.task
        now = behaviour_of(model, task.input_shape, task.facts.classes)
        since = f"in trial {record.number} of {folder.path}"
        require_alike(record.behaviour, now, model, since, "start another search with --out")


def _require_within_shared_budget(
    stored: dict[str, Any], goals: Goals, records: list[Record], another: str
) -> None:
    """Shared weights were trained for the networks within it. Others would get untrained layers."""
    now = {name: each for name, each in goals.constraints.items() if name not in SCORES}
    shared = (each for each in records if each.candidate.weights == "shared")
    if not any(each.is_unfinished or each.status == "complete" for each in shared):
        stored["shared_budget"] = {name: each.model_dump() for name, each in now.items()}
    for name, bounds in stored.get("shared_budget", {}).items():
        if name not in now or not Bounds.parse(bounds).covers(now[name]):
            limit = name if name == RUNNABLE else f"{name} {Bounds.parse(bounds)}"
            raise InputError(
                f"this search's shared weights serve only networks with {limit}. "
                f"Keep that constraint, or start another search with {another}."
            )


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    old, new = (
        {key: x for key, x in leaves(tree).items() if x is not None or not key.startswith("data.")}
        for tree in (before, after)
    )
    # Shared weights serve any tighter budget, so there the constraints may change too.
    free = (*_FREE_TO_CHANGE, *["constraints"] * (old[_WEIGHTS] == "shared"))
    return "\n".join(
        f"  {key}: was {old.get(key, 'not set')}, now {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key, ...) != new.get(key, ...) and (key == _WEIGHTS or not key.startswith(free))
    )
