"""One set of weights, and the networks that borrow their slices for a pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from polynas.bundle import portable
from polynas.config.families import InputShape, ModelConfig
from polynas.sharing.places import places_of
from workers.speed.fusion import fused
from workers.speed.layout import make_safe_for_channels_last
from workers.weight_roles import Role, weight_roles


class _Member(NamedTuple):
    network: nn.Module  # without weights of its own
    cuts: dict[str, tuple[str, tuple[slice | Tensor, ...]]]  # by its names, a key and an index


class Supernet(nn.Module):
    """Its pass gives logits twice: by the first `chosen` member, and by the rest in parts."""

    def __init__(
        self,
        models: Sequence[ModelConfig],
        build: Callable[[ModelConfig], nn.Module],
        shape: InputShape,
        device: torch.device,
    ) -> None:
        """Each weight starts as in the last of `models` that has it."""
        super().__init__()
        tensors: dict[str, Tensor] = {}
        roles: dict[str, Role] = {}
        self._members: list[_Member] = []
        for model in models:
            network = build(model)
            weights, places = dict(network.named_parameters()), places_of(network, model)
            if any(places[name].key not in roles for name in weights):
                own = weight_roles(network, shape)
                roles = {places[name].key: own[x] for name, x in weights.items()} | roles
            make_safe_for_channels_last(network.to(device))
            cuts = {name: (places[name].key, places[name].cut(device)) for name in weights}
            for name, weight in network.named_parameters():
                key, index = cuts[name]
                tensors[key] = _grown(tensors.get(key), places[name].extent, weight)
                tensors[key][index], weight.data = weight.data, weight.new_empty(0)
            self._members.append(_Member(network, cuts))
        self.weights = nn.ParameterList(tensors.values())
        self._by_key = dict(zip(tensors, self.weights, strict=True))
        self.roles: dict[Tensor, Role] = {x: roles[key] for key, x in self._by_key.items()}
        self.chosen: Sequence[int] = ()

    def forward(self, images: Tensor) -> Tensor:
        members = [self._members[each] for each in self.chosen]
        return torch.cat(
            list(map(self._logits, members, [images, *images.chunk(len(members) - 1)]))
        )

    def forget_unused_gradients(self) -> None:
        """Among ranks they are zeros, on which an optimiser would still take a step."""
        used = {key for each in self.chosen for key, _ in self._members[each].cuts.values()}
        for key in self._by_key.keys() - used:
            self._by_key[key].grad = None

    def tensors(self) -> dict[str, Tensor]:
        return portable({**self._by_key})

    def _logits(self, member: _Member, images: Tensor) -> Tensor:
        cuts = member.cuts.items()
        weights = {name: _dense(self._by_key[key][index]) for name, (key, index) in cuts}
        with fused(member.network):
            logits: Tensor = functional_call(member.network, weights, images, tie_weights=False)
        return logits


def _grown(known: Tensor | None, extent: tuple[int, ...], like: Tensor) -> Tensor:
    if known is None:
        return like.new_zeros(extent)
    if (shape := tuple(map(max, known.shape, extent))) == known.shape:
        return known
    grown = like.new_zeros(shape)
    grown[tuple(map(slice, known.shape))] = known
    return grown


def _dense(weight: Tensor) -> Tensor:
    layout = torch.channels_last if weight.ndim == 4 else torch.contiguous_format
    return weight.contiguous(memory_format=layout)
