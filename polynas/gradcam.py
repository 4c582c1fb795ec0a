"""Grad-CAM (Selvaraju et al., ICCV 2017): where in an input the evidence for a class lies."""

import functools
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.errors import InputError, suggest


class Explanation(NamedTuple):
    label: int
    probability: float
    logits: Tensor
    layer: str
    heat: Tensor  # rows × columns of the input, from 0 to 1


def explain(
    network: nn.Module, image: Tensor, label: int | None = None, layer: str | None = None
) -> Explanation:
    """By default for the predicted class, at the last layer whose map has more than one pixel."""
    logits, maps = _run_keeping_maps(network, image)
    if not maps:
        raise InputError("this network has no feature maps, so Grad-CAM has nothing to show.")
    if layer is not None and layer not in maps:
        raise InputError(f"the network has no feature map '{layer}'. {suggest(layer, maps)}")
    layer = layer or list(maps)[-1]
    label = int(logits.argmax()) if label is None else label
    [gradient] = torch.autograd.grad(logits[label], maps[layer], materialize_grads=True)
    weights = gradient.mean(dim=(2, 3), keepdim=True)
    evidence = (weights * maps[layer].detach()).sum(dim=1, keepdim=True).relu()
    heat = functional.interpolate(evidence, image.shape[1:], mode="bilinear")[0, 0]
    probability = float(logits.detach().softmax(dim=0)[label])
    return Explanation(
        label, probability, logits.detach(), layer, heat / heat.max().clamp(min=1e-30)
    )


def _run_keeping_maps(network: nn.Module, image: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The logits, and each layer's feature map in the order in which they were finished."""
    maps: dict[str, Tensor] = {}

    def keep(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output  # a block also gives products
        if isinstance(first, Tensor) and first.ndim == 4 and first.shape[2:].numel() > 1:
            maps.pop(name, None)
            maps[name] = first

    with ExitStack() as hooks, torch.enable_grad():
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_hook(functools.partial(keep, name)))
        return network(image[None].requires_grad_())[0], maps
