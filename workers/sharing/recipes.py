"""The space's recipe, fitted to each part of a search with shared weights."""

from collections.abc import Collection
from dataclasses import replace

from polynas.config.datasets import Task
from polynas.config.recipes import chosen_keys, with_recipe
from polynas.config.resolve import Config
from workers.sharing.plans import ROUNDS, Inherits, Part, Scouts, Shares

_SETTLE_BATCHES, _CLIP_NORM, _WARMUP = 8, 5, 0.07
_SHARE_OF_RATE = 0.3  # for a training that goes on from shared weights


def config_for(part: Part, config: Config, task: Task, named: Collection[str]) -> Config:
    """`named` are the keys of `train` that the space writes, which are not fitted anew."""
    # An heir has the augmentations of the shared training, since its weights know only those.
    keys = chosen_keys(config.train, config.model, task, named)
    keys["epochs"] = part.epochs if isinstance(part, Scouts) else ROUNDS
    train = with_recipe(keys, config.model, task)
    is_heir = isinstance(part, Inherits)
    has_small_images = isinstance(part, Shares) and train.small_epochs > 0
    train = train.changed(
        epochs=part.epochs,
        lr=train.lr * (_SHARE_OF_RATE if is_heir else 1),
        schedule="linear",  # which suits any number of steps
        warmup_epochs=_WARMUP * part.epochs,
        small_epochs=ROUNDS // 4 if has_small_images else 0,
        clip_norm=train.clip_norm or _CLIP_NORM,  # or one unstable network would ruin all
        settle_batches=max(train.settle_batches, _SETTLE_BATCHES),
        ema=0,
        zero=0,
        compile=False,
    )
    return replace(config, train=train)
