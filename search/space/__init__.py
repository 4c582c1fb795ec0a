"""A search space: read, validated, and turned into candidates."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polynas.config.baselines import baseline_names, find_baseline
from polynas.config.document import Assignments, Document
from polynas.config.families.custom import CustomConfig
from polynas.config.resolve import (
    CONFIG_KEYS,
    Config,
    apply_flags,
    requested_data,
    require_top_level_keys,
    resolve,
    section,
)
from polynas.config.values import require_known_keys
from polynas.cost import Costs, costs_of
from polynas.data.dataset import identify
from polynas.errors import CombinationError, ConfigError, InputError, KeyPath, suggest
from polynas.models.custom import look_for_builders_in
from polynas.shipped import SHIPPED, find_file
from search.space import dimensions
from search.space.dimensions import Picker, Point
from search.space.goals import Goals, SearchSettings
from workers.engines import require_engine

DEFAULT_TRIALS = 100

_DRAWN_KEYS = ("base", "data", "model", "train")
_SPACE_KEYS = (*CONFIG_KEYS, "objectives", "constraints", "baselines", "search")
_BASELINE_KEYS = ("name", "base", "model", "train")


@dataclass(frozen=True)
class Candidate:
    """Something to train: a point of the space, or a baseline."""

    config: Config
    costs: Costs
    point: Point = field(default_factory=dict)
    searched: dict[str, Any] = field(default_factory=dict)  # by key, as trials.csv shows them
    baseline: str | None = None


class Space:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.builder_folders = (document.folder, Path.cwd())
        look_for_builders_in(self.builder_folders)
        self._costs: dict[str, Costs] = {}
        tree = document.tree
        with document.locating():
            require_top_level_keys(tree, _SPACE_KEYS)
            self.name = _name(tree.get("name"), document.source)
            self.settings = SearchSettings.parse(section(tree, "search"), ("search",))
            self.goals = Goals.parse(tree)
            self.template = {
                k: dimensions.parse_section(k, tree[k]) for k in _DRAWN_KEYS if k in tree
            }
            self.size = dimensions.count_points(self.template)
            self._check_grid()
            self.task = identify(requested_data(tree))
        self._check_every_value()
        with document.locating():
            self.baselines = self._read_baselines()

    @classmethod
    def load(
        cls,
        space: str | Path | Mapping[str, Any],
        data: str | Path | None = None,
        assignments: Assignments = (),
        trials: int | None = None,
    ) -> "Space":
        if isinstance(space, Mapping):
            document = Document.of(space, "space")
        else:
            document = _read(Path(space).expanduser())
        apply_flags(document, data, assignments)
        if trials is not None:
            document.assign(("search", "trials"), trials, "--trials")
        return cls(document)

    @property
    def trials(self) -> int:
        if self.settings.trials is not None:
            return self.settings.trials
        return int(self.size) if self.settings.sampler == "grid" else DEFAULT_TRIALS

    def pick(self, picker: Picker) -> Point:
        return dimensions.draw(self.template, picker)[1]

    def lowest_point(self, given: Point | None = None) -> Point:
        """Every range at its minimum and every choice at its first, except those `given`."""
        return self.pick(lambda each: (given or {}).get(each.name, each.ends()[0]))

    def config_at(self, point: Point) -> Config:
        return resolve(self._tree_at(point), self.task)

    def candidate_at(self, point: Point) -> Candidate:
        config = self.config_at(point)
        searched = dimensions.searched_values(self.template, self._tree_at(point))
        return Candidate(config, self.costs_of(config), point, searched)

    def costs_of(self, config: Config) -> Costs:
        key = config.model.model_dump_json()
        if key not in self._costs:
            task = self.task
            self._costs[key] = costs_of(config.model, task.input_shape, task.facts.classes)
        return self._costs[key]

    def objection(self, candidate: Candidate) -> str | None:
        return self.goals.objection(dataclasses.asdict(candidate.costs))

    def located(self, error: ConfigError, point: Point) -> InputError:
        source = dimensions.source_of(self.template, point, error.path)
        return InputError(f"{self.document.where(source)}: {error}")

    def to_tree(self) -> dict[str, Any]:
        """A space file that says the same, with flags folded in and defaults written out."""
        tree = self.document.tree
        data = self.task.data.model_dump(mode="json", exclude_none=True)
        limit = {k: v for k, v in section(tree, "data").items() if k == "train_per_class"}
        return {
            "name": self.name,
            "data": data | limit,
            **{key: tree[key] for key in ("base", "model", "train", "baselines") if key in tree},
            **self.goals.to_tree(),
            "search": self.settings.changed(trials=self.trials).model_dump(),
        }

    def _tree_at(self, point: Point) -> Any:
        return dimensions.draw(self.template, lambda dimension: point[dimension.name])[0]

    def _check_grid(self) -> None:
        if self.settings.sampler == "grid" and self.size == math.inf:
            found = dimensions.dimensions(self.template)
            endless = next(each for each, _ in found if getattr(each, "size", 0) == math.inf)
            problem = f"a grid needs a step or a list of values for {endless.name}."
            raise ConfigError(("search", "sampler"), problem)

    def _check_every_value(self) -> None:
        """Try each option and each end of each range, so that no trial is the first to."""
        probes = [
            given | {dimension.name: value}
            for dimension, given in dimensions.dimensions(self.template)
            for value in dimension.ends()
        ]
        for probe in probes or [{}]:
            point = self.lowest_point(probe)
            try:
                config = self.config_at(point)
                require_engine(config.train.engine)
                if isinstance(config.model, CustomConfig):
                    self.costs_of(config)  # only its builder knows its keys
            except CombinationError:
                continue
            except ConfigError as error:
                raise self.located(error, point) from None

    def _read_baselines(self) -> list[Candidate]:
        written = self.document.tree.get("baselines") or []
        entries = written if isinstance(written, list) else [written]
        found: dict[str | None, Candidate] = {}
        for index, entry in enumerate(entries):
            at = ("baselines", index)
            candidate = self._baseline(entry, at)
            if found.setdefault(candidate.baseline, candidate) is not candidate:
                raise ConfigError(
                    at, f"'{candidate.baseline}' is listed twice. Give it a new name."
                )
        return list(found.values())

    def _baseline(self, entry: Any, at: KeyPath) -> Candidate:
        if not isinstance(entry, dict):
            name = find_baseline(entry, at).name
            entry = {"name": name, "base": name}
        require_known_keys(entry, _BASELINE_KEYS, at)
        if "name" not in entry:
            raise ConfigError(at, "'name' is missing.")
        if (
            "base" not in {**entry, **section(entry, "model")}
            and str(entry["name"]) in baseline_names()
        ):
            entry = entry | {"base": entry["name"]}
        try:
            shared = {
                "data": dimensions.fixed_values(self.template.get("data")),
                "train": dimensions.fixed_values(self.template.get("train"))
                | section(entry, "train"),
            }
            config = resolve(entry | shared, self.task)
            return Candidate(config, self.costs_of(config), baseline=str(entry["name"]))
        except ConfigError as error:
            raise ConfigError((*at, *error.path), error.problem) from None


def _read(path: Path) -> Document:
    file = find_file(path)
    if file is None:
        shipped = [f"spaces/{each.name}" for each in (SHIPPED / "spaces").glob("*.yaml")]
        raise InputError(
            f"the space {path} is not a file. {suggest(f'spaces/{path.name}', shipped)}"
        )
    return Document.read(file, str(path) if file == path else f"{path} (shipped with polynas)")


def _name(written: Any, source: str) -> str:
    if isinstance(written, dict | list):
        raise ConfigError(("name",), "expected a word or two.")
    return str(written) if written not in (None, "") else Path(source).stem
