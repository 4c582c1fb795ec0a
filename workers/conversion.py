"""Trains a user's network with the swaps for encryption. docs/own-code.md has the method."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.models.swapped import Swapped
from workers.hardware import uses_bf16
from workers.tasks import Classification

_SHARE_SWAPPING = 0.4  # of the training. All at once, the swaps would leave it guessing.
_SHARE_TAUGHT, _TEMPERATURE = 0.7, 2
_PENALTY = 0.05  # for inputs far out on a polynomial, which a dozen in a row would make huge
_SAMPLES_TO_FIT = 64


class Conversion(Classification):
    """If its weights were trained without the swaps, it gets them gradually, and a teacher."""

    def build(self) -> nn.Module:
        fresh, before, draws = torch.get_rng_state(), super().build(), torch.get_rng_state()
        network = super().build()
        assert isinstance(before, Swapped) and isinstance(network, Swapped)
        if self._start is None:
            seeds_itself = torch.equal(draws, torch.get_rng_state()) and not draws.equal(fresh)
            is_trained = _have_seen_data(before, network) or (
                _are_alike(before, network) and not seeds_itself
            )
        else:
            is_trained = not any(key.startswith("polynomials.") for key in self._start.tensors)
        self._inherit(before, self._config.model)
        self._teacher = before.original.eval().requires_grad_(False) if is_trained else None
        self._network = network
        return network

    def start(self, network: nn.Module, first_images: Callable[[], Tensor]) -> None:
        super().start(network, first_images)
        if self._teacher is not None:
            self._network.fit_polynomials(first_images()[:_SAMPLES_TO_FIT])

    def advance(self, share: float) -> None:
        if self._teacher is not None:
            self._network.progress = min(share / _SHARE_SWAPPING, 1)

    def loss(self, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        loss = super().loss(logits, images, labels)
        if self._teacher is not None:
            bf16 = uses_bf16(self._config.train.precision, images.device)
            with torch.no_grad(), torch.autocast(images.device.type, torch.bfloat16, bf16):
                answers = (self._teacher(images).float() / _TEMPERATURE).softmax(dim=1)
            # Only where it is right, since its head may be new, or for other classes.
            truth = labels if labels.ndim == 1 else labels.argmax(dim=1)
            taught = functional.cross_entropy(logits / _TEMPERATURE, answers, reduction="none")
            lesson = _TEMPERATURE**2 * (taught * (answers.argmax(dim=1) == truth)).mean()
            loss = loss.lerp(lesson, _SHARE_TAUGHT)
        return loss + _PENALTY * sum(self._network.overshoots)


def _have_seen_data(first: nn.Module, second: nn.Module) -> bool:
    """A builder's pass to measure a size moves the statistics too, but differently in each."""
    pairs = zip(first.named_buffers(), second.buffers(), strict=True)
    return any(x.any() and x.equal(y) for (name, x), y in pairs if name.endswith("running_mean"))


def _are_alike(first: nn.Module, second: nn.Module) -> bool:
    """In most weights, as when a builder loads them, and then replaces a stem or a head."""
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    votes = (
        x.numel() * (1 if torch.equal(x, y) else -1) for x, y in pairs if x.ndim > 1 and x.any()
    )
    return sum(votes) > 0
