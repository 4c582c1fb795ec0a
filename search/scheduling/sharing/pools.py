"""The second part: which networks each shared training serves."""

import itertools
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from search.space.candidate import Candidate
from search.space.dimensions import Point
from search.space.kinds import kind_of
from search.space.space import Space
from search.space.survey import feasible_among, points_to_try
from search.strategy.encoding import Encoder

_MEMBERS, _FEWEST_MEMBERS = 64, 8
_DRAWS_FOR_A_MEMBER = 20
_SECONDS_OF_DRAWING = 4
_LEAST_SPAN = 2  # from the FLOPs of the cheapest size to the limit, however short the time


class Pool(NamedTuple):
    members: list[Candidate]  # the cheapest first
    most_flops: int | None  # if that left out some sizes of its kind


def pools_of(
    space: Space, kinds: Sequence[Candidate], workers: int, rng: random.Random, most_flops: float
) -> list[Pool]:
    """A sample of each kind's sizes, up to `most_flops`. Spare workers split one by cost."""
    pools = []
    for place, example in enumerate(kinds):
        bands = max(len(range(place, workers, len(kinds))), 1)
        kind, limit = space.narrowed(kind_of(example.point)), None
        ends = [kind.lowest_point(), kind.pick(lambda each: each.ends()[-1])]
        drawn = points_to_try(kind, _DRAWS_FOR_A_MEMBER * _MEMBERS * bands, rng)
        members = _sample(kind, [example], itertools.chain(ends, drawn), bands)
        if members[-1].costs.flops > (
            most := max(most_flops, _LEAST_SPAN * members[0].costs.flops)
        ):
            limit = int(most)
            members = [each for each in members if each.costs.flops <= limit]
            members = _sample(kind.within(limit), members, _near(kind, members, rng), bands)
        bands = min(bands, max(len(members) // _FEWEST_MEMBERS, 1))
        cuts = [len(members) * each // bands for each in range(bands + 1)]
        pools += [Pool(members[start:end], limit) for start, end in itertools.pairwise(cuts)]
    return pools


def _near(kind: Space, members: Sequence[Candidate], rng: random.Random) -> Iterator[Point]:
    """Few random draws would be as cheap as these are."""
    mutated = Encoder(kind.template).mutated
    for _ in range(_DRAWS_FOR_A_MEMBER * _MEMBERS):
        yield mutated(rng.choice(members).point, rng)


def _sample(
    kind: Space, known: Sequence[Candidate], points: Iterable[Point], bands: int
) -> list[Candidate]:
    found, deadline = {x.key: x for x in known}, time.thread_time() + _SECONDS_OF_DRAWING * bands
    for point in points:
        found |= {each.key: each for each in feasible_among(kind, [point])}
        if len(found) >= _MEMBERS * bands or (
            time.thread_time() > deadline and len(found) >= _FEWEST_MEMBERS
        ):
            break
    return sorted(found.values(), key=lambda each: each.costs.flops)
