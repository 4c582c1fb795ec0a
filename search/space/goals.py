"""What a search aims for and how long it runs: `objectives`, `constraints` and `search`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from polynas.config.resolve import section
from polynas.config.values import Count, Integer, OrNone, Real, Section, Word, as_word
from polynas.errors import ConfigError, KeyPath, suggest
from polynas.quality import QUALITIES
from search.output.text import compact

ACCURACY = "val_accuracy"
SCORES = tuple(f"val_{name}" for name in QUALITIES)  # maximised, and one of them leads
RUNNABLE = "he_runnable"
# Known before training, and minimised.
COSTS = ("params", "flops", "log2_degree", "latency_ms", "he_depth", "he_seconds")
METRICS = (*SCORES, *COSTS, RUNNABLE)
DEFAULT_OBJECTIVES = (ACCURACY, "params", "flops")
_LAST_RUNG = 0.6  # of the epochs
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

Metrics = Mapping[str, float | None]


def _as_seconds(value: Any) -> Any:
    """Read 90s, 10m, 1h30m or 2 days. A bare number is seconds."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"\s", "", value.lower())
    part = r"(\d+(?:\.\d+)?)(?:([smhd])(?:ecs?|econds?|ins?|inutes?|rs?|ours?|ays?)?|$)"
    parts = list(re.finditer(part, text))
    if not parts or "".join(each[0] for each in parts) != text or not all(x[2] for x in parts[1:]):
        raise ValueError(f"expected a time such as 90s, 10m or 1h30m, not '{value}'")
    return sum(float(each[1]) * _SECONDS[each[2] or "s"] for each in parts)


def _none_for_default(value: Any) -> Any:
    """Unlike `OrNone`, this leaves `off` to mean false."""
    return None if str(value).lower() in ("none", "null", "auto") else value


def rungs(first: int, epochs: int) -> tuple[int, ...]:
    """The epochs after which a trial may be paused. Each is twice the one before."""
    later = (first * 2**power for power in range(1, epochs.bit_length()))
    return (first, *(x for x in later if x <= _LAST_RUNG * epochs)) if first < epochs else ()


class SearchSettings(Section):
    trials: OrNone[Annotated[Integer, Field(ge=0)]] = None
    sampler: Word[Literal["auto", "tpe", "nsga2", "gp", "random", "grid", "greedy"]] = "auto"
    time: OrNone[Annotated[Real, Field(gt=0), BeforeValidator(_as_seconds)]] = None
    # None is on, except for grid and greedy.
    early_stopping: Annotated[bool | None, BeforeValidator(_none_for_default)] = None
    seed: Annotated[Integer, Field(ge=0)] = 0
    min_epochs: OrNone[Count] = None
    max_paused: Annotated[Integer, Field(ge=0)] = 32

    def rungs(self, epochs: int) -> tuple[int, ...]:
        return () if self.min_epochs is None else rungs(self.min_epochs, epochs)


class Bounds(Section):
    min: Real | None = None
    max: Real | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        return self

    def excess(self, value: float) -> float:
        """How far outside `value` is, relative to the bound. Zero or less is inside."""
        sides = ((self.min, -1), (self.max, 1))
        return max(sign * (value - at) / (abs(at) or 1) for at, sign in sides if at is not None)

    def __str__(self) -> str:
        sides = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{words} {compact(at)}" for words, at in sides if at is not None)


class _Runnable(Section):
    he_runnable: bool


@dataclass(frozen=True)
class Goals:
    objectives: tuple[str, ...]
    constraints: dict[str, Bounds]

    @classmethod
    def parse(cls, tree: dict[str, Any]) -> "Goals":
        written = tree.get("objectives") or list(DEFAULT_OBJECTIVES)
        names = written if isinstance(written, list) else [written]
        objectives = [_metric(name, ("objectives", index)) for index, name in enumerate(names)]
        if not (scores := [name for name in SCORES if name in objectives]):
            others = ", ".join(SCORES[1:])
            problem = f"must include {ACCURACY}, or one of {others}; costs need no training."
            raise ConfigError(("objectives",), problem)
        if scores[1:]:
            problem = (
                f"only one of {' and '.join(scores)} can lead. The others are recorded anyway."
            )
            raise ConfigError(("objectives",), problem)
        if RUNNABLE in objectives:
            raise ConfigError(
                ("objectives",), f"{RUNNABLE} is true or false; make it a constraint."
            )
        constraints = {}
        for name, bounds in section(tree, "constraints").items():
            at = ("constraints", name)
            if _metric(name, at) == RUNNABLE:
                if not _Runnable.parse({RUNNABLE: bounds}, ("constraints",)).he_runnable:
                    raise ConfigError(at, "expected true. Leave it out to allow any depth.")
                bounds = {"min": 0.5}  # midway, so that true is as far inside as false is outside
            if not isinstance(bounds, dict):
                raise ConfigError(at, f"expected {{max: {bounds}}} or {{min: {bounds}}}.")
            constraints[_metric(name, at)] = Bounds.parse(bounds, at)
        for name in SCORES:
            if name in constraints and (constraints[name].min or 0) > 1:
                raise ConfigError(("constraints", name), "runs from 0 to 1, so 90% is 0.9.")
        return cls(tuple(dict.fromkeys(objectives)), constraints)

    @property
    def lead(self) -> str:
        """The score that is maximised, such as val_f1."""
        return next(name for name in self.objectives if name in SCORES)

    @property
    def quality(self) -> str:
        """The same without its split."""
        return self.lead.removeprefix("val_")

    @property
    def label(self) -> str:
        return QUALITIES[self.quality].label

    @property
    def directions(self) -> list[Literal["maximize", "minimize"]]:
        return ["maximize" if name in SCORES else "minimize" for name in self.objectives]

    @property
    def costs(self) -> tuple[str, ...]:
        return tuple(name for name in self.objectives if name not in SCORES)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*self.objectives, *self.constraints)

    def missing(self, metrics: Metrics) -> str | None:
        """A metric that the search needs and that is empty."""
        return next((name for name in self.metrics if metrics.get(name, 0) is None), None)

    def objection(self, metrics: Metrics) -> str | None:
        """Why these metrics are infeasible, if they are. One that is not there yet may pass."""
        if name := self.missing(metrics):
            return f"{name} is empty for this network"
        broken = [name for name, excess in self.excesses(metrics).items() if excess > 0]
        if broken[:1] == [RUNNABLE]:
            return "too deep to run encrypted"
        return f"{broken[0]} must be {self.constraints[broken[0]]}" if broken else None

    def excesses(self, metrics: Metrics) -> dict[str, float]:
        known = ((name, metrics.get(name)) for name in self.constraints)
        return {name: self.constraints[name].excess(x) for name, x in known if x is not None}

    def to_tree(self) -> dict[str, Any]:
        bounds = {
            name: name == RUNNABLE or each.model_dump(exclude_none=True)
            for name, each in self.constraints.items()
        }
        return {"objectives": list(self.objectives), "constraints": bounds}


def _metric(name: Any, at: KeyPath) -> str:
    if (twin := str(as_word(name)).replace("test_", "val_")) in SCORES and twin != as_word(name):
        raise ConfigError(at, f"the test split never chooses anything. Use {twin}.")
    if as_word(name) not in METRICS:
        raise ConfigError(at, f"unknown metric {name!r}. {suggest(name, METRICS)}")
    return str(as_word(name))
