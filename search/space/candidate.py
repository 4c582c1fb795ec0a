"""Something to train: a point of a space, or a baseline."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

from polynas.config.resolve import Config
from polynas.cost.figures import Costs
from search.space.dimensions import Point
from search.space.goals import COSTS, RUNNABLE

SEED = "train.seed"
SOURCE = "source_trial"  # the key under which a final training names its searched trial


@dataclass(frozen=True)
class Candidate:
    config: Config
    costs: Costs
    point: Point = field(default_factory=dict)
    searched: dict[str, Any] = field(default_factory=dict)  # by key, as trials.csv shows them
    baseline: str | None = None
    latency_ms: float | None = None  # measured only for a search that uses it

    @property
    def key(self) -> str:
        return f"{self.config.identity}/{self.baseline or ''}{self.searched.get(SOURCE, '')}"

    @functools.cached_property
    def setting(self) -> str | None:
        """What it shares with the same training by other seeds, if seeds are searched."""
        if SEED not in self.searched or self.baseline:
            return None
        return replace(self.config, train=self.config.train.changed(seed=0)).identity

    @property
    def choices(self) -> dict[str, Any]:
        """The searched keys but the seed."""
        return {key: value for key, value in self.searched.items() if key != SEED}

    @property
    def title(self) -> str:
        return self.baseline or self.config.model.summary()

    @property
    def trust_flags(self) -> list[str]:
        """What a command needs to open its bundle."""
        return ["--trust-builder"] if self.config.model.users_code else []

    @property
    def cost_metrics(self) -> dict[str, float | None]:
        known = {**vars(self.costs), "latency_ms": self.latency_ms}
        return {name: known[name] for name in (*COSTS, RUNNABLE)}
