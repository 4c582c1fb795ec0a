"""The learning rate as a function of progress alone, so that resuming needs no state."""

import math

from polynas.config.train import TrainConfig

_STEP_MILESTONES = (40, 60, 80, 100)  # of the paper's epochs, and scaled to other lengths
_PAPER_EPOCHS = 120
_DECAY_PER_EPOCH = 0.92
_ONECYCLE_RISE = 0.3  # share of the run
_ONECYCLE_START = 1 / 25


def learning_rate(train: TrainConfig, step: int, steps_per_epoch: int) -> float:
    total = train.epochs * steps_per_epoch
    progress = step / total
    warmup_steps = train.warmup_epochs * steps_per_epoch
    match train.schedule:
        case "linear":
            factor = min(1, (total - step) / max(total - warmup_steps, 1))
        case "step":
            factor = 0.1 ** sum(step * _PAPER_EPOCHS >= each * total for each in _STEP_MILESTONES)
        case "exponential":
            factor = _DECAY_PER_EPOCH ** (step // steps_per_epoch)
        case "cosine":
            factor = _half_cosine(1, 0, progress)
        case "onecycle" if progress < _ONECYCLE_RISE:
            factor = _half_cosine(_ONECYCLE_START, 1, progress / _ONECYCLE_RISE)
        case "onecycle":
            factor = _half_cosine(1, 0, (progress - _ONECYCLE_RISE) / (1 - _ONECYCLE_RISE))
    return train.lr * factor * min(1, (step + 1) / max(warmup_steps, 1))


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2
