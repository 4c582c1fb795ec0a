"""A network as linear steps and products. A step's depth is the levels spent to reach it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from polynas.he.compiler.maps import IDENTITY, Floats, Map, Shape


@dataclass(eq=False)
class Input:
    shape: Shape
    depth: int = 0

    @property
    def sources(self) -> list["Step"]:
        return []


class Term(NamedTuple):
    source: "Step"
    map: Map


@dataclass(eq=False)
class Linear:
    """The sum of its terms and a bias."""

    shape: Shape
    depth: int
    terms: list[Term]
    bias: Floats  # broadcasts to the shape

    @property
    def sources(self) -> list["Step"]:
        return [term.source for term in self.terms]

    @property
    def carried(self) -> list["Step"]:
        """Sources that are at this depth already, and so can only be added as they are."""
        return [term.source for term in self.terms if term.source.depth == self.depth]

    @property
    def multiplied(self) -> list[Term]:
        return [term for term in self.terms if term.source.depth < self.depth]

    def __post_init__(self) -> None:
        assert all(x.source.depth + (x.map is not IDENTITY) <= self.depth for x in self.terms)


@dataclass(eq=False)
class Product:
    """The Hadamard product of two sources, or of the two halves of a single, stacked one."""

    shape: Shape
    depth: int
    sources: list["Step"]


Step: TypeAlias = Input | Linear | Product


def steps_to(output: Step) -> list[Step]:
    """What `output` needs, each step after its sources."""
    ordered: dict[Step, None] = {}
    pending = [output]
    while pending:
        missing = [each for each in pending[-1].sources if each not in ordered]
        if missing:
            pending.append(max(missing, key=lambda each: each.depth))
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def copied(steps: list[Step]) -> list[Step]:
    """Steps that can be rewritten without changing these. They share their maps."""
    new: dict[Step, Step] = {}
    for step in steps:
        match step:
            case Input():
                new[step] = replace(step)
            case Linear():
                new[step] = replace(step, terms=[Term(new[x], linear) for x, linear in step.terms])
            case Product():
                new[step] = replace(step, sources=[new[each] for each in step.sources])
    return list(new.values())


def evaluate(
    steps: list[Step], image: Floats, noise: Callable[[Step], Floats] | None = None
) -> dict[Step, Floats]:
    """Every step's value for one input, in the clear, and with any `noise` added to each."""
    values: dict[Step, Floats] = {}
    for step in steps:
        match step:
            case Input():
                values[step] = image.reshape(step.shape)
            case Linear():
                parts = (term.map(values[term.source]) for term in step.terms)
                values[step] = np.asarray(sum(parts, step.bias))
            case Product():
                channels, first, last = step.shape[0], step.sources[0], step.sources[-1]
                values[step] = values[first][:channels] * values[last][-channels:]
        if noise is not None:
            values[step] = values[step] + noise(step)
    return values
