"""What `train.recipe` gives the keys that a config leaves out.

A config keeps its meaning, so a released recipe never changes. docs/training.md has the
measurements behind `fast`.
"""

from collections.abc import Collection, Sequence
from typing import Any

from polynas.config.datasets import Task
from polynas.config.families import ModelConfig
from polynas.config.train import TrainConfig, small_side
from polynas.config.values import as_word

# The paper's rate and decay are for SGD, and far off the scale that the others work at.
_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "sgd": {},
    "adamw": {"lr": 0.003, "weight_decay": 0.05},
    "muon": {"lr": 0.05, "momentum": 0.85, "weight_decay": 0.01},
}
_FAST_RATES = {"sgd": 0.1, "adamw": 0.015, "muon": 0.07}
# From trained weights, the usual rates would undo what the network has learned.
FINE_TUNING_RATES = {"sgd": 0.01, "adamw": 0.0003, "muon": 0.015}
_SMALLEST_SIDE_TO_SHRINK = 32
_SHORT_EPOCHS, _LONG_EPOCHS = 5, 40
_WIDE_CHANNELS = 128

RECIPE_KEYS = (
    "optimizer",
    "lr",
    "momentum",
    "weight_decay",
    "schedule",
    "warmup_epochs",
    "clip_norm",
    "label_smoothing",
    "augment",
    "alternate_flips",
    "small_epochs",
    "ema",
    "settle_batches",
)


def with_recipe(written: dict[str, Any], model: ModelConfig, task: Task) -> TrainConfig:
    """The canonical `train` section, with its recipe's values for the keys not `written`."""
    asked = TrainConfig.parse(task.facts.recipe | written, ("train",))
    if asked.recipe == "fast":
        optimizer = asked.optimizer if "optimizer" in written else "muon"
        recipe = _OPTIMIZERS[optimizer] | _fast(optimizer, asked.epochs, model, task)
    else:
        optimizer = asked.optimizer
        recipe = _OPTIMIZERS[optimizer]
    if asked.start_from is not None:
        recipe = recipe | {"lr": FINE_TUNING_RATES[optimizer]}
    train = TrainConfig.parse(task.facts.recipe | recipe | written, ("train",))
    if task.has_vectors:
        train = train.changed(augment=())
    shrinkable = model.takes_side(small_side(task.input_shape.height))
    flippable = task.facts.flippable and bool(task.data.mirror)
    return train.canonical(flippable=flippable, shrinkable=shrinkable)


def stacked(layers: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Later keys win, and naming another recipe drops what came before of the keys that it sets."""
    keys: dict[str, Any] = {}
    for layer in layers:
        before = as_word(keys.get("recipe", "paper"))
        if as_word(layer.get("recipe", before)) != before:
            keys = {key: value for key, value in keys.items() if key not in RECIPE_KEYS}
        keys |= layer
    return keys


def chosen_keys(
    train: TrainConfig, model: ModelConfig, task: Task, named: Collection[str] = ()
) -> dict[str, Any]:
    """A stored section without what `fast` gave it, so that it can be refitted to other epochs.

    A key that is `named` was the user's, whatever its value.
    """
    keys = train.model_dump(mode="json")
    if train.recipe == "paper":
        return keys
    basis = {key: keys[key] for key in ("recipe", "start_from", "epochs", "optimizer")}
    given = with_recipe(basis, model, task).model_dump(mode="json")
    filled = {key for key in RECIPE_KEYS if key not in named and keys[key] == given[key]}
    return basis | {key: value for key, value in keys.items() if key not in filled}


def _fast(optimizer: str, epochs: int, model: ModelConfig, task: Task) -> dict[str, Any]:
    # A user's own network may need the one size that it was built for.
    can_shrink = bool(model.stage_widths) and task.facts.medium == "image"
    is_large = task.input_shape.height >= _SMALLEST_SIDE_TO_SHRINK
    return {
        "optimizer": optimizer,
        "lr": _FAST_RATES[optimizer],
        **({"weight_decay": round(min(0.4 / epochs, 0.1), 4)} if optimizer == "muon" else {}),
        "schedule": "linear",
        "warmup_epochs": round(0.05 * epochs, 2),
        "clip_norm": 5,
        "label_smoothing": 0.1,
        "augment": _augmentations(epochs, model, task),
        "alternate_flips": True,
        "small_epochs": epochs // 4 if can_shrink and is_large else 0,
        "ema": 0.995 if epochs > _SHORT_EPOCHS else 0,
        "settle_batches": 8,
    }


def _augmentations(epochs: int, model: ModelConfig, task: Task) -> list[str]:
    """Each only slows a training that has too little time, or too few weights, to overfit."""
    if task.facts.recipe.get("augment") == []:
        return []
    if epochs <= _SHORT_EPOCHS:
        return ["flip"]
    is_wide = max(model.stage_widths, default=0) >= _WIDE_CHANNELS
    may_overfit = epochs >= _LONG_EPOCHS and is_wide and task.facts.flippable
    return ["shift", "flip", *(["mixup", "cutmix"] if may_overfit else [])]
