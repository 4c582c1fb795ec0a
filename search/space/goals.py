"""What a search aims for and how long it runs: `objectives`, `constraints` and `search`."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pytimeparse2
from pydantic import BeforeValidator, Field, model_validator

from polynas.config.resolve import section
from polynas.config.values import (
    Count,
    Integer,
    OrNone,
    Real,
    Section,
    Word,
    as_amount,
    as_number,
    as_word,
)
from polynas.errors import ConfigError, KeyPath, suggest
from polynas.metrics import QUALITIES
from polynas.output.text import compact

ACCURACY = "val_accuracy"
SCORES = tuple(f"val_{name}" for name in QUALITIES)  # maximised, and one of them leads
RUNNABLE = "he_runnable"
# Known before training, and minimised.
COSTS = ("params", "flops", "log2_degree", "latency_ms", "he_depth", "he_seconds")
METRICS = (*SCORES, *COSTS, RUNNABLE)
AUTO = "auto"  # among the objectives: accuracy, unless another score suits the data better
DEFAULT_OBJECTIVES = (AUTO, "params", "flops")
_LAST_RUNG = 0.6  # of the epochs


def as_time(value: Any, unit: float = 1) -> Any:
    """Read 50ms, 1h30m or 2 days, in units of that many seconds. A bare number is in them."""
    if not isinstance(value, str) or re.fullmatch(r"[-+\d.,e ]+", value):
        return as_number(value)
    # 1:30 could be minutes or hours.
    if ":" in value or (seconds := pytimeparse2.parse(value)) is None:
        raise ValueError(f"expected a time such as 90s, 10m or 1h30m, not '{value}'")
    return seconds / unit


# How a bound on each is read. 2m is two million parameters, but two minutes.
_UNITS: dict[str, Callable[[Any], Any]] = {
    "params": as_amount,
    "flops": as_amount,
    "he_seconds": as_time,
    "latency_ms": functools.partial(as_time, unit=0.001),
}

Metrics = Mapping[str, float | None]


def _none_for_default(value: Any) -> Any:
    """Unlike `OrNone`, this leaves `off` to mean false."""
    return None if str(value).lower() in ("none", "null", "auto") else value


def rungs(first: int, epochs: int) -> tuple[int, ...]:
    """The epochs after which a trial may be paused. Each is twice the one before."""
    later = (first * 2**power for power in range(1, epochs.bit_length()))
    return (first, *(x for x in later if x <= _LAST_RUNG * epochs)) if first < epochs else ()


def usual_rungs(epochs: int) -> tuple[int, ...]:
    """From a sixth of the epochs. Early stopping looks at a trial after these."""
    return rungs(max(round(epochs / 6), 2), epochs)


class SearchSettings(Section):
    trials: OrNone[Annotated[Integer, Field(ge=0)]] = None
    sampler: Word[Literal["auto", "tpe", "nsga2", "gp", "random", "grid", "greedy"]] = "auto"
    time: OrNone[Annotated[Real, Field(gt=0), BeforeValidator(as_time)]] = None
    # None is on, except for grid and greedy.
    early_stopping: Annotated[bool | None, BeforeValidator(_none_for_default)] = None
    seed: Annotated[Integer, Field(ge=0)] = 0
    min_epochs: OrNone[Count] = None
    max_paused: Annotated[Integer, Field(ge=0)] = 32
    weights: Word[Literal["own", "shared"]] = "own"
    kinds: OrNone[Count] = None  # that get shared weights. None is one for each worker.
    shared_epochs: OrNone[Count] = None

    @property
    def promotes(self) -> bool:
        return self.min_epochs is not None and self.weights == "own"

    def rungs(self, epochs: int) -> tuple[int, ...]:
        return rungs(self.min_epochs, epochs) if self.min_epochs and self.promotes else ()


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

    def covers(self, other: Self) -> bool:
        pairs = ((self.min, other.min), (self.max, other.max))
        return all(at is None or (x is not None and self.excess(x) <= 0) for at, x in pairs)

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
    def parse(cls, tree: dict[str, Any], auto: str = ACCURACY) -> "Goals":
        names = [auto if each == AUTO else each for each in written_objectives(tree)]
        objectives = [_metric(name, ("objectives", index)) for index, name in enumerate(names)]
        if not (scores := [name for name in SCORES if name in objectives]):
            others = ", ".join(SCORES[1:])
            problem = f"must include {ACCURACY}, {others} or {AUTO}; costs need no training."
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
            constraints[_metric(name, at)] = _bounds(bounds, _metric(name, at), at)
        for name in SCORES:
            if (
                name in constraints
                and max(constraints[name].min or 0, constraints[name].max or 0) > 1
            ):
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


def written_objectives(tree: dict[str, Any]) -> list[Any]:
    written = tree.get("objectives") or list(DEFAULT_OBJECTIVES)
    return [
        AUTO if as_word(x) == AUTO else x
        for x in (written if isinstance(written, list) else [written])
    ]


def _bounds(written: dict[str, Any], metric: str, at: KeyPath) -> Bounds:
    numbers = dict(written)
    for key in numbers.keys() & Bounds.model_fields.keys():
        try:
            numbers[key] = _UNITS.get(metric, as_number)(written[key])
        except ValueError as error:
            raise ConfigError((*at, key), f"{error}.") from None
    return Bounds.parse(numbers, at)


def _metric(name: Any, at: KeyPath) -> str:
    if (twin := str(as_word(name)).replace("test_", "val_")) in SCORES and twin != as_word(name):
        raise ConfigError(at, f"the test split never chooses anything. Use {twin}.")
    if as_word(name) not in METRICS:
        raise ConfigError(at, f"unknown metric {name!r}. {suggest(name, METRICS)}")
    return str(as_word(name))
