"""Turns a user's trained network into one that can be encrypted, a few activations at a time."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.models.custom import CustomConfig
from polynas.models.swapped import Swapped
from polynas.sharing.weights import SharedWeights
from workers.hardware import uses_bf16
from workers.tasks import Classification

_SHARE_SWAPPING = 0.4  # of the training. All at once, the swaps would leave it guessing.
_SHARE_TAUGHT, _TEMPERATURE = 0.7, 2
_SAMPLES_TO_FIT = 64


class Conversion(Classification):
    """It learns from the labels, and from the network as it was."""

    def __init__(self, config: Config, batches: Batches, start: SharedWeights | None) -> None:
        super().__init__(config, batches, start)
        self._bf16 = uses_bf16(config.train.precision, batches.device)

    def build(self) -> nn.Module:
        self._inherit(before := super().build(), self._config.model)
        assert isinstance(before, Swapped)
        self._teacher = before.original.eval().requires_grad_(False)
        return super().build()

    def start(self, network: nn.Module, first_images: Callable[[], Tensor]) -> None:
        super().start(network, first_images)
        assert isinstance(network, Swapped)
        network.fit_polynomials(first_images()[:_SAMPLES_TO_FIT])

    def advance(self, network: nn.Module, share: float) -> None:
        assert isinstance(network, Swapped)
        network.progress = min(share / _SHARE_SWAPPING, 1)

    def loss(self, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(images.device.type, torch.bfloat16, self._bf16):
            answers = (self._teacher(images).float() / _TEMPERATURE).softmax(dim=1)
        # Only where it is right, since its head may be new, or for other classes.
        is_right = answers.argmax(dim=1) == (labels if labels.ndim == 1 else labels.argmax(dim=1))
        taught = functional.cross_entropy(logits / _TEMPERATURE, answers, reduction="none")
        lesson = _TEMPERATURE**2 * (taught * is_right).mean()
        return super().loss(logits, images, labels).lerp(lesson, _SHARE_TAUGHT)


def is_a_conversion(config: Config, batches: Batches, start: SharedWeights | None) -> bool:
    """Whether a user's network gets the swaps, and has weights that were trained without them."""
    model, dataset = config.model, batches.dataset
    if not (isinstance(model, CustomConfig) and model.swaps):
        return False
    if start is not None:
        return not any(key.startswith("polynomials.") for key in start.tensors)
    sizes = dataset.input_shape, len(dataset.classes)
    # A builder that loads its weights gives the same ones each time.
    first, second = (
        next(x for x in model.build(*sizes).parameters() if x.ndim > 1) for _ in range(2)
    )
    return torch.equal(first, second)
