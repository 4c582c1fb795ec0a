"""The second part: which networks each shared training serves."""

import itertools
import random
import time
from collections.abc import Sequence

from search.space.candidate import Candidate
from search.space.dimensions import Point
from search.space.kinds import kind_of
from search.space.space import Space
from search.space.survey import feasible_among, points_to_try

_MEMBERS, _FEWEST_MEMBERS = 64, 8
_DRAWS_FOR_A_MEMBER = 20
_SECONDS_OF_DRAWING = 4


def pools_of(
    space: Space, kinds: Sequence[Candidate], workers: int, rng: random.Random
) -> list[list[Candidate]]:
    """A sample of each kind's sizes, the cheapest first. Spare workers split one by cost."""
    pools = []
    for place, example in enumerate(kinds):
        bands = max(len(range(place, workers, len(kinds))), 1)
        members = _sample(space, example, bands, rng)
        bands = min(bands, max(len(members) // _FEWEST_MEMBERS, 1))
        cuts = [len(members) * each // bands for each in range(bands + 1)]
        pools += [members[start:end] for start, end in itertools.pairwise(cuts)]
    return pools


def _sample(space: Space, example: Candidate, bands: int, rng: random.Random) -> list[Candidate]:
    kind, wanted = space.narrowed(kind_of(example.point)), _MEMBERS * bands
    ends: list[Point] = [kind.lowest_point(), kind.pick(lambda each: each.ends()[-1])]
    points = itertools.chain(ends, points_to_try(kind, _DRAWS_FOR_A_MEMBER * wanted, rng))
    found, deadline = {example.key: example}, time.thread_time() + _SECONDS_OF_DRAWING * bands
    for point in points:
        found |= {each.key: each for each in feasible_among(space, [point])}
        if len(found) >= wanted or (
            time.thread_time() > deadline and len(found) >= _FEWEST_MEMBERS
        ):
            break
    return sorted(found.values(), key=lambda each: each.costs.flops)
