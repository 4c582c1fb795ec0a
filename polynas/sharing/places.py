"""Where each tensor of a network lies among weights that many networks share.

Blocks are matched by their stage, their position in it and their kind, and a narrower layer
takes the first channels of a wider one. The layers themselves know nothing of this.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polynas.config.families import ModelConfig
from polynas.models.blocks import Block
from polynas.models.monet import MuLayer, Shift
from polynas.models.norms import IBN
from polynas.models.polynext import PolyAttention, PolyConv, PolyMLP, PolyNeXt
from polynas.models.stages import StagedConfig
from polynas.models.swapped import Swapped
from polynas.models.users_block import UsersBlock

Order = tuple[int, ...]  # for each channel of a layer, its place among the shared ones


class Place(NamedTuple):
    key: str
    shape: tuple[int, ...]
    orders: dict[int, Order]  # by axis, where the first channels will not do

    @property
    def extent(self) -> tuple[int, ...]:
        """The smallest shared tensor that holds it."""
        orders = self.orders
        return tuple(max(orders[n]) + 1 if n in orders else x for n, x in enumerate(self.shape))

    def cut(self, device: torch.device) -> tuple[slice | Tensor, ...]:
        index: list[slice | Tensor] = [slice(each) for each in self.shape]
        for later, (axis, order) in enumerate(sorted(self.orders.items(), reverse=True)):
            index[axis] = torch.tensor(order).view(-1, *[1] * later).to(device)
        return tuple(index)


def places_of(network: nn.Module, config: ModelConfig) -> dict[str, Place]:
    """By the names that `state_dict` gives."""
    renamed = dict(_by_stage(network, config)) if isinstance(config, StagedConfig) else {}
    renamed |= {"original.": ""} if isinstance(network, Swapped) else {}
    orders = {layer: axes for each in network.modules() for layer, axes in _orders_within(each)}
    places = {}
    for name, tensor in network.state_dict().items():
        layer = network.get_submodule(name.rpartition(".")[0])
        old = next((each for each in renamed if name.startswith(each)), "")
        # Tensors of one name cannot be shared if their layers or their kernels differ.
        kind = "Conv2d" if isinstance(layer, nn.Conv2d) else type(layer).__name__
        kernel = "".join(f" {side}" for side in tensor.shape[2:])
        key = f"{renamed.get(old, '')}{name.removeprefix(old)} {kind}{kernel}"
        own = {axis: x for axis, x in orders.get(layer, {}).items() if axis < tensor.ndim}
        places[name] = Place(key, tuple(tensor.shape), own)
    return places


def _by_stage(network: nn.Module, config: StagedConfig) -> Iterator[tuple[str, str]]:
    """The start of a name in this network, and what it is in all networks."""
    family, stages = config.family, len(config.depths)
    positions = [(stage, n) for stage, count in enumerate(config.depths) for n in range(count)]
    for name, child in network.named_children():
        if name == config.DEPTH_KEY:
            for number, (block, at) in enumerate(zip(child.children(), positions, strict=True)):
                yield f"{name}.{number}.", f"{family}.{at[0]}.{at[1]}.{_kind_of(block)}."
        else:
            yield f"{name}.", f"{family}.{name}{stages if name.startswith('head') else ''}."


def _kind_of(block: nn.Module) -> str:
    if isinstance(block, UsersBlock):
        return block.named.block
    return type(block).__name__ if isinstance(block, Block) else "block"


def _orders_within(layer: nn.Module) -> Iterator[tuple[nn.Module, dict[int, Order]]]:
    """For layers that treat groups of their channels differently."""
    match layer:
        case IBN():
            first = layer.inst.num_features
            yield layer.batch, {0: tuple(range(first, first + layer.batch.num_features))}
        case PolyMLP() | PolyAttention():
            yield layer.expand, {0: _in_turns(layer.expand.out_channels, 2)}
        case PolyNeXt():
            yield layer.head_expand, {0: _in_turns(layer.head_expand.out_channels, 2)}
        case PolyConv():
            order = _from_both_ends(layer.expand.out_channels)
            for each in (layer.expand, layer.coarse, layer.fine, layer.blend):
                yield each, {0: order}
            yield layer.project, {1: order}
        case MuLayer(shift=Shift()):
            inner, rank = (_in_turns(each.out_channels, 4) for each in (layer.a, layer.d))
            yield from ((each, {0: inner}) for each in (layer.a, layer.norm_a, layer.norm_b))
            yield from ((layer.d, {0: rank}), (layer.b, {0: inner, 1: rank}), (layer.c, {1: inner}))


def _in_turns(channels: int, groups: int) -> Order:
    """Each of several equal groups keeps its first channels."""
    cuts: Sequence[int] = [channels * each // groups for each in range(groups + 1)]
    sizes = [end - start for start, end in itertools.pairwise(cuts)]
    return tuple(n * groups + group for group, size in enumerate(sizes) for n in range(size))


def _from_both_ends(channels: int) -> Order:
    """A channel is multiplied by its mirror image, so the outer pairs are kept."""
    return tuple(min(2 * n, 2 * (channels - 1 - n) + 1) for n in range(channels))
