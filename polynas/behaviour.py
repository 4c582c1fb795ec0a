"""A few numbers that stand for what a user's own code computes.

They are compared instead of its source, so a comment or a new name changes nothing, and an edit to
a module that it imports does.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.config.families import InputShape, ModelConfig
from polynas.errors import InputError

Behaviour = tuple[float, ...]  # empty for our own networks, and where none could be measured

_STRENGTHS = (0.25, 0.5, 1.0, 1.5)  # of the inputs
_NUMBERS_FOR_AN_INPUT = 4
_TOLERANCE = 2e-3  # far above what another processor's rounding gives
_NUDGE = 1e-6


def behaviour_of(model: ModelConfig, shape: InputShape, classes: int) -> Behaviour:
    """Of the untrained network, as it trains and as it predicts."""

    def run(inputs: Tensor) -> Tensor:
        network = model.build(shape, classes)
        for weights in network.parameters():  # or a branch that starts at zero would not show
            if weights.is_floating_point():
                weights.add_(torch.randn_like(weights) * (weights.abs().mean() + 0.1) / 10)
        for layer in network.modules():
            if getattr(layer, "track_running_stats", False):
                layer.momentum = 1.0  # type: ignore[assignment]
        return torch.cat([network.train()(inputs.clone()), network.eval()(inputs)])

    return _measured(run, shape) if model.users_code else ()


def behaviour_of_trained(network: nn.Module, shape: InputShape) -> Behaviour:
    return _measured(network.eval(), shape)


def require_alike(
    before: Behaviour, now: Behaviour, model: ModelConfig, since: str, way_out: str
) -> None:
    if before and not (len(before) == len(now) and np.allclose(before, now, 0, _TOLERANCE)):
        raise InputError(
            f"{' and '.join(model.users_code)} no longer computes what it did {since}. "
            f"Undo the change to its code, or {way_out}."
        )


@torch.no_grad()
def _measured(run: Callable[[Tensor], Tensor], shape: InputShape) -> Behaviour:
    def once(scale: float) -> Behaviour:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return _summary(run(_inputs(shape) * scale))

    try:
        first, second = once(1), once(1 + _NUDGE)
    except Exception:  # training reports that, with its cause
        return ()
    # What is random, or hangs on rounding, would pass for an edit later.
    return first if np.allclose(first, second, 0, _TOLERANCE / 10) else ()


def _inputs(shape: InputShape) -> Tensor:
    channels, *size = shape
    draws, count = np.random.RandomState(0), len(_STRENGTHS)  # NumPy never changes these
    coarse, fine = (draws.randn(count, channels, *each) for each in ((4, 4), size))
    smooth = functional.interpolate(torch.tensor(coarse), size, mode="bilinear")
    return (smooth + torch.tensor(fine) / 8).float() * torch.tensor(_STRENGTHS).view(-1, 1, 1, 1)


def _summary(logits: Tensor) -> Behaviour:
    """For each input, the size of its logits, and their direction along a few fixed lines."""
    rows = logits.double().flatten(1)
    sizes = rows.norm(dim=1, keepdim=True).clamp(min=1e-3)
    lines = np.random.RandomState(0).randn(rows.shape[1], _NUMBERS_FOR_AN_INPUT - 1)
    numbers = torch.cat([sizes.log(), rows / sizes @ torch.tensor(lines)], dim=1)
    # Whether a huge logit overflows may depend on the processor.
    return tuple(numbers.where(sizes < 1e12, 0).flatten().round(decimals=6).tolist())
