"""Checks each `train.start_from` of a space, before any trial depends on it."""

import random
from collections.abc import Callable, Sequence

from polynas.config.families import ModelConfig
from polynas.errors import ConfigError
from polynas.sharing.start import read_start, require_fit
from search.space.space import Space
from search.space.survey import points_to_try

_DRAWS = 30


def require_starts_fit(space: Space, classes: Sequence[str], say: Callable[[str], None]) -> None:
    if "start_from" not in str(space.document.tree):
        return
    models: dict[str, list[ModelConfig]] = {}
    for point in (space.lowest_point(), *points_to_try(space, _DRAWS, random.Random(0))):
        try:
            config = space.config_at(point)
        except ConfigError:
            continue
        if config.train.start_from is not None:
            models.setdefault(config.train.start_from, []).append(config.model)
    for source, drawn in models.items():
        start = read_start(source, max(drawn, key=lambda each: len(each.users_code)))
        shares = [start.for_network(x, space.task.input_shape, classes).share for x in drawn]
        require_fit(start, source, drawn[shares.index(max(shares))], space.task, classes)
        say(f"Start: {source} gives {min(shares):.0%} to {max(shares):.0%} of the parameters.")
