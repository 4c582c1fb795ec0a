"""A trial's part in a search with shared weights. Torch stays out of here."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from polynas.text import counted

ROUNDS = 20  # of a shared training. They stand in for its epochs, and take equal time.


@dataclass(frozen=True)
class Scouts:
    """It trains briefly and alone, to show whether its kind deserves shared weights."""

    passes: float  # over the training samples

    name = "scout"

    @property
    def epochs(self) -> int:
        return math.ceil(self.passes)

    def __str__(self) -> str:
        return f"a short training of {self.passes:.2g} epochs"


@dataclass(frozen=True)
class Shares:
    """It trains the weights that `models` share, and then inherits them like any other."""

    models: list[dict[str, Any]]  # the cheapest first
    passes: float  # at most
    seconds: float | None  # at most
    most_flops: int | None = None  # if larger sizes of its kind were left out for lack of time

    name, epochs = "shared", ROUNDS

    def __str__(self) -> str:
        return "the shared training"


@dataclass(frozen=True)
class Inherits:
    """It takes its weights from the trial `source`, and trains them for `epochs`, if any."""

    source: int
    epochs: int

    @property
    def name(self) -> str:
        return "tuned" if self.epochs else "inherited"

    def __str__(self) -> str:
        own = f" and {counted(self.epochs, 'epoch')} of its own" if self.epochs else ""
        return f"the shared training{own}"


Part = Scouts | Shares | Inherits


def part_to_tree(part: Part) -> dict[str, Any]:
    return {"part": type(part).__name__, **dataclasses.asdict(part)}


def part_from_tree(tree: dict[str, Any]) -> Part:
    parts: dict[str, type[Part]] = {x.__name__: x for x in (Scouts, Shares, Inherits)}
    return parts[tree["part"]](**{key: x for key, x in tree.items() if key != "part"})
