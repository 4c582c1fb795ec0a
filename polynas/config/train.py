"""The `train` section. The defaults are the paper's recipe for CIFAR-10."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from polynas.config.values import (
    Count,
    Integer,
    NameOrNone,
    Number,
    OrNone,
    Positive,
    Section,
    Share,
    Word,
    as_word,
)

Augmentation = Literal[
    "crop", "resized_crop", "shift", "flip", "randaugment", "erase", "mixup", "cutmix"
]
_WORK_OF_A_SMALL_EPOCH = 0.5


def small_side(side: int) -> int:
    """Of the images in `small_epochs`."""
    return math.ceil(0.625 * side)


def _as_augmentations(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return [] if as_word(value) == "none" else [value]


def _none_as_zero(value: Any) -> Any:
    return 0 if as_word(value) == "none" else value


def _as_precision(value: Any) -> Any:
    word = as_word(value)
    return {"float32": "fp32", "bfloat16": "bf16"}.get(str(word), word)


def _as_switch(value: Any) -> Any:
    words = {"auto": "auto", "none": False, "0": False} | dict.fromkeys(
        ("true", "yes", "on", "1"), True
    )
    if (word := str(as_word(value))) not in words:
        raise ValueError(f"expected auto, true or false, not {value!r}")
    return words[word]


class TrainConfig(Section):
    recipe: Word[Literal["paper", "fast"]] = "paper"
    start_from: NameOrNone[str] = None
    teacher: NameOrNone[str] = None
    epochs: Count = 120
    batch_size: Annotated[Integer, Field(ge=2)] = 128  # BatchNorm needs two samples
    optimizer: Word[Literal["sgd", "adamw", "muon"]] = "sgd"
    lr: Positive = 0.1
    momentum: Share = 0.9
    weight_decay: Annotated[Number, Field(ge=0)] = 5e-4
    schedule: Word[Literal["step", "exponential", "cosine", "onecycle", "linear"]] = "step"
    warmup_epochs: Annotated[Number, Field(ge=0)] = 0.0
    clip_norm: OrNone[Annotated[Number, Field(ge=0)]] = None
    label_smoothing: Share = 0.1
    augment: Annotated[tuple[Word[Augmentation], ...], BeforeValidator(_as_augmentations)] = (
        "crop",
        "flip",
    )
    alternate_flips: bool = False
    balance: Annotated[bool, BeforeValidator(_none_as_zero)] = False
    small_epochs: Annotated[Integer, Field(ge=0)] = 0
    ema: Annotated[Share, BeforeValidator(_none_as_zero)] = 0.0
    settle_batches: Annotated[Integer, Field(ge=0)] = 0
    precision: Annotated[Literal["auto", "fp32", "bf16"], BeforeValidator(_as_precision)] = "auto"
    compile: Annotated[Literal["auto"] | bool, BeforeValidator(_as_switch)] = "auto"
    engine: Word[Literal["auto", "deepspeed", "torch"]] = "auto"
    zero: Annotated[Integer, Field(ge=0, le=2)] = 0
    seed: Annotated[Integer, Field(ge=0, lt=2**32)] = 0

    def work(self, epochs: int) -> float:
        """The time of the first `epochs`, in epochs at full size."""
        return epochs - (1 - _WORK_OF_A_SMALL_EPOCH) * min(epochs, self.small_epochs)

    def canonical(self, *, flippable: bool, shrinkable: bool) -> Self:
        unwanted = set() if flippable else {"flip"}
        config = self.changed(
            augment=tuple(sorted(set(self.augment) - unwanted)),
            clip_norm=self.clip_norm or None,
            small_epochs=min(self.small_epochs, self.epochs - 1) if shrinkable else 0,
        )
        is_idle = {
            "momentum": self.optimizer == "adamw",
            "zero": self.optimizer == "muon",  # ZeRO would cut up its matrices
            "alternate_flips": "flip" not in config.augment,
        }
        return config.with_defaults(*(key for key, idle in is_idle.items() if idle))
