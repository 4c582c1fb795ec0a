"""Measures a trained network's running statistics afresh.

They trail the weights by some twenty steps, which in a short training is most of it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def settle_statistics(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """They become the mean over `batches`, with dropout and the like switched off."""
    norms: list[Any] = [each for each in network.train().modules() if _is_learning_norm(each)]
    momenta = [each.momentum for each in norms]
    network.eval()
    for count, images in enumerate(batches if norms else (), start=1):
        for norm in norms:
            norm.training, norm.momentum = True, 1 / count
        network(images)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.training, norm.momentum = False, momentum


@contextmanager
def statistics_restored(network: nn.Module) -> Iterator[None]:
    before = [each.clone() for each in network.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(network.buffers(), before, strict=True):
            buffer.copy_(value)


def _is_learning_norm(layer: nn.Module) -> bool:
    has_statistics = any(
        name.startswith("running_") for name, _ in layer.named_buffers(recurse=False)
    )
    return layer.training and has_statistics and hasattr(layer, "momentum")
