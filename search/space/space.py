"""A search space: read, validated, and turned into candidates."""

import copy
import math
import random
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from polynas.config.baselines import baseline_names, find_baseline
from polynas.config.document import Assignments, Document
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
from polynas.cost.figures import Costs
from polynas.cost.latency import latency_ms
from polynas.costing import costs_of
from polynas.data.identification import identify
from polynas.depth_advice import count_activations
from polynas.errors import CombinationError, ConfigError, InputError, KeyPath, suggest
from polynas.he.timing import OperationCosts, operation_costs
from polynas.models.imported import look_for_users_code_in
from polynas.shipped import SHIPPED, find_file
from search.space import dimensions
from search.space.candidate import SEED, Candidate
from search.space.dimensions import Dimension, FamilyChoice, Picker, Point, Value
from search.space.goals import ACCURACY, Bounds, Goals, SearchSettings
from search.space.greedy import swap_chains
from search.space.kinds import FAMILIES_THAT_SHARE, narrowed
from search.space.matching import point_of
from workers.engines import require_engine

DEFAULT_TRIALS, DEFAULT_READINGS = 100, 300
LEAD = "lead"  # among what was chosen: the score that `auto` stands for in the objectives

_DRAWS_TO_FIND_A_FIT = 100
_LONGEST_NAME = 500
_DRAWN_KEYS = ("base", "data", "model", "train")
_SPACE_KEYS = (*CONFIG_KEYS, "objectives", "constraints", "baselines", "search")
_CHOSEN_UNLESS_WRITTEN = ("folds", "group_column", "group_pattern", "sample_rate")
_BASELINE_KEYS = ("name", "base", "model", "train")


class Space:
    def __init__(self, document: Document, chosen: Mapping[str, Any] | None = None) -> None:
        """What was `chosen` to suit the data fills in the keys that the document leaves out."""
        self.document, self.chosen = document, dict(chosen or {})
        document.fill_in({key: x for key, x in self.chosen.items() if key != LEAD})
        self.code_folders = (document.folder, Path.cwd())
        look_for_users_code_in(self.code_folders)
        self.he_costs = operation_costs()
        self._costs: dict[str, tuple[Costs, float | None]] = {}
        tree = document.tree
        with document.locating():
            require_top_level_keys(tree, _SPACE_KEYS)
            self.name = name_of(document)
            self.settings = SearchSettings.parse(section(tree, "search"), ("search",))
            self._read_goals_and_template()
            self.task = identify(requested_data(tree))
            if searched := self._swaps_to_search():
                document.fill_in(searched)
                self._read_goals_and_template()
        self._check_every_value()
        with document.locating():
            self.baselines = self._read_baselines()

    @classmethod
    def load(
        cls,
        space: str | Path | Mapping[str, Any],
        data: str | Path | None = None,
        assignments: Assignments = (),
    ) -> "Space":
        return cls(read_space(space, data, assignments))

    @property
    def trials(self) -> float:
        if self.settings.trials is not None:
            return self.settings.trials
        if self.settings.sampler == "grid":
            return int(self.size)
        if self.settings.sampler == "greedy":
            return sum(1 + len(swaps) for _, swaps in swap_chains(self.template))
        if self.settings.time is not None:
            return math.inf
        return DEFAULT_READINGS if self.shares_weights else DEFAULT_TRIALS

    @property
    def shares_weights(self) -> bool:
        return self.settings.weights == "shared"

    def narrowed(self, kind: Point) -> "Space":
        """Only the sizes of one kind. The two remember costs for each other."""
        space = copy.copy(self)
        space.template = narrowed(self.template, kind)
        space.size = dimensions.count_points(space.template)
        return space

    def within(self, flops: float) -> "Space":
        """Only networks of at most that many FLOPs are feasible."""
        space, own = copy.copy(self), self.goals.constraints.get("flops", Bounds(max=flops))
        bounds = Bounds(min=own.min, max=min(own.max or flops, flops))
        space.goals = replace(self.goals, constraints=self.goals.constraints | {"flops": bounds})
        return space

    @property
    def stops_early(self) -> bool:
        asked = self.settings.early_stopping
        return self.settings.sampler not in ("grid", "greedy") if asked is None else asked

    @property
    def measures_latency(self) -> bool:
        return "latency_ms" in self.goals.metrics

    def pick(self, picker: Picker) -> Point:
        return dimensions.draw(self.template, picker)[1]

    def lowest_point(self, given: Point | None = None) -> Point:
        return dimensions.lowest_point(self.template, given or {})

    def config_at(self, point: Point) -> Config:
        return resolve(self.tree_at(point), self.task)

    def candidate_at(self, point: Point) -> Candidate:
        """With encrypted costs only if the goals need them. `completed` adds them."""
        searched = dimensions.searched_values(self.template, self.tree_at(point))
        return replace(self._candidate(self.config_at(point)), point=point, searched=searched)

    def candidate_of(self, tree: dict[str, Any]) -> Candidate:
        """Of a config that need not be a point of this space."""
        return self._candidate(resolve(tree, self.task))

    def completed(self, candidate: Candidate) -> Candidate:
        if not candidate.costs.he_compatible or candidate.costs.he_depth is not None:
            return candidate
        network = (candidate.config.model, self.task.input_shape, self.task.facts.classes)
        return replace(candidate, costs=costs_of(*network, he_costs=self.he_costs))

    def named_for_training(self, candidate: Candidate) -> tuple[str, ...]:
        """The keys of its `train` that were written or searched, and not left to the recipe."""
        searched = (key.split(".")[1] for key in candidate.searched if key.startswith("train."))
        return (*dimensions.fixed_values(self.template.get("train")), *searched)

    def remember(self, candidate: Candidate) -> None:
        """Take a network's costs from an earlier launch."""
        key = candidate.config.model.model_dump_json()
        self._costs[key] = (candidate.costs, candidate.latency_ms)

    def keep_scale(self, he_costs: OperationCosts) -> None:
        """Estimate `he_seconds` as an earlier launch did, so that its front has one scale."""
        if he_costs != self.he_costs:
            self.he_costs, self._costs = he_costs, {}
            self.baselines = self._read_baselines()

    def objection(self, candidate: Candidate) -> str | None:
        return self.goals.objection(candidate.cost_metrics)

    def located(self, error: ConfigError, point: Point) -> InputError:
        source = dimensions.source_of(self.template, point, error.path)
        return InputError(f"{self.document.where(source)}: {error}")

    def to_tree(self) -> dict[str, Any]:
        """A space file that says the same, with flags folded in and defaults written out."""
        tree = self.document.tree
        data = self.task.data.model_dump(mode="json", exclude_none=True)
        # Left out, a key that was switched off would be chosen anew.
        written = section(tree, "data")
        data |= {key: None for key in _CHOSEN_UNLESS_WRITTEN if key in written and key not in data}
        limit = {k: v for k, v in written.items() if k == "train_per_class"}
        return {
            "name": self.name,
            "data": data | limit,
            **{key: tree[key] for key in ("base", "model", "train", "baselines") if key in tree},
            **self.goals.to_tree(),
            "search": self.settings.model_dump(exclude_none=True),
        }

    def _candidate(self, config: Config) -> Candidate:
        key = config.model.model_dump_json()
        if key not in self._costs:
            network = (config.model, self.task.input_shape, self.task.facts.classes)
            encrypted = any(name.startswith("he_") for name in self.goals.metrics)
            costs = costs_of(*network, encrypted=encrypted, he_costs=self.he_costs)
            self._costs[key] = (costs, latency_ms(*network) if self.measures_latency else None)
        costs, latency = self._costs[key]
        return Candidate(config, costs, latency_ms=latency)

    def tree_at(self, point: Point) -> Any:
        return dimensions.draw(self.template, lambda dimension: point[dimension.name])[0]

    def _read_goals_and_template(self) -> None:
        tree = self.document.tree
        self.goals = Goals.parse(tree, self.chosen.get(LEAD, ACCURACY))
        self.template = {k: dimensions.parse_section(k, tree[k]) for k in _DRAWN_KEYS if k in tree}
        self.size = dimensions.count_points(self.template)
        self._check_sampler()

    def _swaps_to_search(self) -> dict[str, Any]:
        """With `he: true` on a user's network, whether each of its activations stays."""
        fixed, counts = dimensions.fixed_values(self.template.get("model")), []
        if not (
            fixed.get("he") and re.search(r"\w:\w", str(self.document.tree["model"].get("family")))
        ):
            return {}
        for point in (self.lowest_point(), self.pick(lambda each: each.ends()[-1])):
            with suppress(ConfigError):  # which `_check_every_value` reports
                if (model := self.config_at(point).model).swaps:
                    counts.append(
                        count_activations(model, self.task.input_shape, self.task.facts.classes)
                    )
        length = min(max(counts, default=0), dimensions.LONGEST_LIST)  # which then repeats
        each_one = {"model.he_activations": {"values": ["poly", "none"], "length": length}}
        goals = {"objectives": ["auto", "he_depth", "he_seconds"], "constraints.he_runnable": True}
        return (each_one if length else {}) | (goals if counts else {})

    def _check_sampler(self) -> None:
        searched = {each.name for each in dimensions.distinct_dimensions(self.template)}
        if self.shares_weights and SEED in searched:
            problem = "cannot be searched with shared weights. `finalize` repeats over seeds."
            raise ConfigError(("train", "seed"), problem)
        if self.settings.sampler == "greedy":
            swap_chains(self.template)
        if self.settings.sampler == "grid" and self.size == math.inf:
            found = dimensions.dimensions(self.template)
            endless = next(each for each, _ in found if getattr(each, "size", 0) == math.inf)
            problem = f"a grid needs a step or a list of values for {endless.name}."
            raise ConfigError(("search", "sampler"), problem)

    def _check_every_value(self) -> None:
        """Try each option and each end of each range, so that no trial is the first to."""
        probes = [
            (given | {dimension.name: value}, _must_be_drawn(dimension, value))
            for dimension, given in dimensions.dimensions(self.template)
            for value in dimension.ends()
        ]
        for given, must_be_drawn in probes or [({}, False)]:
            misfit = self._misfit(point := self.lowest_point(given))
            if misfit and must_be_drawn and all(map(self._misfit, self._draws_with(given))):
                raise self.located(misfit, point)

    def _misfit(self, point: Point) -> CombinationError | None:
        """Why a search would skip the point. Any other fault is raised."""
        try:
            config = self.config_at(point)
            require_engine(config.train.engine)
            if self.shares_weights and config.model.family not in FAMILIES_THAT_SHARE:
                able = ", ".join(FAMILIES_THAT_SHARE)
                problem = f"{config.model.family} cannot share weights; only {able} can."
                raise ConfigError(("model", "family"), f"{problem} Use search.weights=own.")
            if config.model.users_code:
                self._candidate(config)  # only that code knows its keys
        except CombinationError as error:
            return error
        except ConfigError as error:
            raise self.located(error, point) from None
        return None

    def _draws_with(self, given: Point) -> Iterator[Point]:
        rng = random.Random(0)
        for _ in range(_DRAWS_TO_FIND_A_FIT):
            yield self.pick(lambda each: given.get(each.name, each.sample(rng)))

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
        if str(entry["name"]) in baseline_names():
            entry = {"base": entry["name"]} | entry
        data, train = (dimensions.fixed_values(self.template.get(key)) for key in ("data", "train"))
        train.pop("start_from", None)  # it would seldom fit, and would still lower the rate
        try:
            shared = {"data": data, "train": train | section(entry, "train")}
            config = resolve(entry | shared, self.task)
            scale = section(entry, "model").get("width_scale", 1)
            point = point_of(self.template, self.config_at, config, scale)
            found = self.candidate_at(point) if point else self._candidate(config)
            return replace(self.completed(found), baseline=str(entry["name"]))
        except ConfigError as error:
            raise ConfigError((*at, *error.path), error.problem) from None


def _must_be_drawn(dimension: Dimension, value: Value) -> bool:
    """A family or a user's block that was never tried would seem to have lost."""
    is_users_block = dimension.name.startswith("model.decomposition") and ":" in str(value)
    return is_users_block or isinstance(dimension, FamilyChoice)


def read_space(
    space: str | Path | Mapping[str, Any],
    data: str | Path | None = None,
    assignments: Assignments = (),
    *,
    trials: int | None = None,
    time: str | float | None = None,
) -> Document:
    """With the flags folded in."""
    if isinstance(space, Mapping):
        document = Document.of(space, "space")
    else:
        document = _read(Path(space).expanduser())
    apply_flags(document, data, assignments)
    for key, value in (("trials", trials), ("time", time)):
        if value is not None:
            document.assign(("search", key), value, f"--{key}")
    return document


def _read(path: Path) -> Document:
    file = find_file(path)
    if file is None:
        shipped = [f"spaces/{each.name}" for each in (SHIPPED / "spaces").glob("*.yaml")]
        raise InputError(
            f"the space {path} is not a file. {suggest(f'spaces/{path.name}', shipped)}"
        )
    return Document.read(file, str(path) if file == path else f"{path} (shipped with polynas)")


def name_of(document: Document) -> str:
    written = document.tree.get("name")
    if isinstance(written, dict | list):
        raise ConfigError(("name",), "expected a word or two.")
    if len(str(written)) > _LONGEST_NAME:
        raise ConfigError(("name",), f"has over {_LONGEST_NAME} characters, which MLflow refuses.")
    return str(written) if written not in (None, "") else Path(document.source).stem
