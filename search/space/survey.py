"""Looks over a space without training anything."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from polynas.errors import ConfigError, InputError
from polynas.output.text import compact
from search.space import dimensions
from search.space.candidate import Candidate
from search.space.dimensions import Point
from search.space.goals import COSTS
from search.space.space import Space

SAMPLE_SIZE = 200
_SECONDS_OF_DRAWING = 10
_DRAWS_BEFORE_GIVING_UP = 500


@dataclass
class Survey:
    space: Space
    draws: int = 0
    built: list[Candidate] = field(default_factory=list)
    feasible: list[Candidate] = field(default_factory=list)
    objections: Counter[str] = field(default_factory=Counter)
    first_fault: InputError | None = None

    def visit(self, point: Point) -> None:
        self.draws += 1
        try:
            candidate = self.space.candidate_at(point)
        except ConfigError as error:
            self.objections[str(error)] += 1
            self.first_fault = self.first_fault or self.space.located(error, point)
            return
        self.built.append(candidate)
        if objection := self.space.objection(candidate):
            self.objections[objection] += 1
        else:
            self.feasible.append(candidate)

    def cost_ranges(self) -> dict[str, tuple[float, float]]:
        values = {name: [each.cost_metrics[name] for each in self.built] for name in COSTS}
        known = {name: [x for x in each if x is not None] for name, each in values.items()}
        return {name: (min(each), max(each)) for name, each in known.items() if each}


def survey(space: Space) -> Survey:
    """Every point of a small space, or a random sample of a large one."""
    found = Survey(space)
    deadline = time.monotonic() + _SECONDS_OF_DRAWING
    for point in itertools.islice(points_to_try(space, SAMPLE_SIZE, random.Random(0)), SAMPLE_SIZE):
        found.visit(point)
        if time.monotonic() > deadline:  # deep networks take seconds each
            break
    if not found.feasible:
        require_feasible(space)
    return found


def require_feasible(space: Space) -> Candidate:
    """Return one that is."""
    found = Survey(space)
    points = points_to_try(space, _DRAWS_BEFORE_GIVING_UP, random.Random(0))
    # Under a tight budget the low corner may fit where no random draw does.
    for point in itertools.chain([space.lowest_point()], points):
        found.visit(point)
        if found.feasible:
            return found.feasible[0]
    if found.first_fault is not None and not found.built:
        raise found.first_fault
    [(objection, _)] = Counter(map(space.objection, found.built)).most_common(1)
    extent = "no point" if space.size <= _DRAWS_BEFORE_GIVING_UP else f"none of {found.draws} draws"
    spans = [f"{k} {compact(lo)} to {compact(hi)}" for k, (lo, hi) in found.cost_ranges().items()]
    raise InputError(
        f"{space.document.where(('constraints',))}: {extent} of the space is feasible: "
        f"{objection}. The space has {', '.join(spans)}."
    )


def points_to_try(space: Space, limit: int, rng: random.Random) -> Iterator[Point]:
    """All points, shuffled, if there are at most `limit`; else that many random ones."""
    if space.size > limit:
        return (space.pick(lambda dimension: dimension.sample(rng)) for _ in range(limit))
    points = list(dimensions.all_points(space.template))
    rng.shuffle(points)
    return iter(points)


def feasible_among(space: Space, points: Iterable[Point]) -> Iterator[Candidate]:
    for point in points:
        with suppress(ConfigError):
            if space.objection(candidate := space.candidate_at(point)) is None:
                yield candidate
