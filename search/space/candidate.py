"""Something to train: a point of a space, or a baseline."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

from polynas.config.resolve import Config
from polynas.cost.figures import Costs
from search.space.dimensions import Point
from search.space.goals import COSTS, RUNNABLE
from workers.sharing.plans import Part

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
    part: Part | None = None  # in a search with shared weights

    @property
    def key(self) -> str:
        whose = f"{self.baseline or ''}{self.searched.get(SOURCE, '')}"
        # A reading is what the sampler asked for, so it goes by the plain key.
        part = self.part if self.part and self.part.epochs else ""
        return f"{self.config.identity}/{whose}{part}"

    @property
    def epochs(self) -> int:
        """That it trains for. Its config has those of a training from scratch."""
        return (self.part or self.config.train).epochs

    @property
    def weights(self) -> str:
        """Where they come from, in a word."""
        return self.part.name if self.part else "own"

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
