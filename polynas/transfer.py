"""The weights that fine-tuning starts from."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from safetensors.torch import save
from torch import Tensor, nn

from polynas.bundle import Bundle, portable
from polynas.config.families import InputShape, ModelConfig
from polynas.cost.weightless import build_weightless
from polynas.errors import InputError


class Pretrained(NamedTuple):
    weights: dict[str, Tensor]
    has_head: bool

    @property
    def digest(self) -> str:
        return hashlib.sha256(save(self.weights)).hexdigest()[:16]


def pretrained_from(
    bundle: Bundle,
    network: nn.Module,
    target: ModelConfig,
    shape: InputShape,
    classes: Sequence[str],
) -> Pretrained:
    """All of `network`'s weights, less its head unless the classes are the same."""
    weights = portable(network.state_dict())
    wanted = _shapes(target, shape, len(classes))
    # The head is whatever changes with the number of classes, in a user's own network too.
    with_one_more = _shapes(target, shape, len(classes) + 1)
    has_head = tuple(classes) == bundle.classes
    needed = [name for name in wanted if has_head or wanted[name] == with_one_more.get(name)]
    for name in needed:
        if name not in weights or weights[name].shape != wanted[name]:
            raise InputError(
                f"the bundle has no weights that fit {name}. To fine-tune, leave the model's "
                "layout as it is."
            )
    return Pretrained({name: weights[name] for name in needed}, has_head)


def _shapes(config: ModelConfig, shape: InputShape, classes: int) -> dict[str, tuple[int, ...]]:
    state = build_weightless(config, shape, classes).state_dict()
    return {name: tuple(tensor.shape) for name, tensor in state.items()}
