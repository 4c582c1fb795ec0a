"""Checks the trained models that a space names, before any trial depends on them."""

import random
from contextlib import suppress

from polynas.config.resolve import Config
from polynas.data.dataset import Dataset
from polynas.errors import ConfigError, InputError
from polynas.output.terminal import Terminal
from polynas.sharing.start import LEAST_SHARE, read_start, require_fit
from search.output.loading import consult_teacher
from search.space.space import Space
from search.space.survey import points_to_try

_DRAWS = 30


def require_helpers(space: Space, dataset: Dataset, terminal: Terminal, *, is_new: bool) -> None:
    """Each `train.teacher`, and each `train.start_from` unless the run has its copy."""
    if not any(key in str(space.document.tree) for key in ("start_from", "teacher")):
        return
    drawn: list[Config] = []
    for point in (space.lowest_point(), *points_to_try(space, _DRAWS, random.Random(0))):
        with suppress(ConfigError):
            drawn.append(space.config_at(point))
    for teacher in {each.train.teacher for each in drawn}:
        consult_teacher(teacher, dataset, terminal)
    for source in filter(None, {each.train.start_from for each in drawn if is_new}):
        models = [each.model for each in drawn if each.train.start_from == source]
        start = read_start(source, max(models, key=lambda each: len(each.users_code)))
        if seen := start.spoiled_splits(dataset):
            why = seen.get("test") or seen["val"]
            raise InputError(f"no trial that starts from {source} could be scored fairly. {why}")
        shares = [start.for_network(x, dataset.input_shape, dataset.classes).share for x in models]
        require_fit(start, source, models[shares.index(max(shares))], space.task, dataset.classes)
        if min(shares) < LEAST_SHARE and not space.document.has("train.lr"):
            misfit = models[shares.index(min(shares))].summary()
            raise InputError(
                f"{source} has next to no weights for {misfit}, "
                "which the low rate for fine-tuning would hold back. Narrow the space, or give a "
                "train.lr for all."
            )
        terminal.say(
            f"Start: {source} gives {min(shares):.0%} to {max(shares):.0%} of the weights."
        )
