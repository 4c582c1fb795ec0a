"""Gives a network's layers faster methods on a CPU, for as long as it is being trained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from polynas.models.blocks import CCPBlock, CCPTerm, NCPBlock, NCPTerm, Term
from polynas.models.layers import DropBlock, Separable
from polynas.models.monet import MuLayer, Shift
from polynas.models.polynext import PolyConv, PolyMLP
from polynas.models.users_block import UsersBlock
from workers.speed import kernels
from workers.speed.convolving import convolved
from workers.speed.functions import AveragePool, MaxPool, ShiftGroups
from workers.speed.normalising import NORMS, Normed

Methods = dict[str, Callable[..., Any]]


@contextmanager
def fused(network: nn.Module) -> Iterator[None]:
    """Inside, layers have faster methods. On a GPU, or without the kernels, nothing changes.

    Only for our own layers. A user's may freeze a norm or take a second derivative.
    """
    is_possible = next(network.parameters()).is_cpu and kernels.library() is not None
    blocks = (each for each in network.modules() if isinstance(each, UsersBlock))
    layers = set(network.modules()).difference(*(each.users_layers() for each in blocks))
    faster = [(each, _faster_methods(each)) for each in layers] if is_possible else []
    for layer, methods in faster:
        vars(layer).update(methods)
    try:
        yield
    finally:
        for layer, methods in faster:
            for name in methods:
                del vars(layer)[name]


def _faster_methods(layer: nn.Module) -> Methods:
    match layer:
        case _ if isinstance(layer, NORMS):
            return {"forward": lambda x: Normed(layer, None, x).alone()}
        case Separable() | nn.Conv2d():
            return {"forward": partial(convolved, layer)}
        case nn.MaxPool2d(kernel_size=3, stride=1, padding=1):
            return {"forward": partial(_if_taken, MaxPool.apply, layer.forward)}
        case nn.AvgPool2d(kernel_size=3, stride=1, padding=1):
            return {"forward": partial(_if_taken, AveragePool.apply, layer.forward)}
        case DropBlock():
            return {"forward": partial(_drop_blocks, layer)}
        case Shift():
            return {"forward": partial(_if_taken, ShiftGroups.apply, layer.forward)}
        case MuLayer():
            return {"forward": partial(_mu_layer, layer)}
        case PolyConv():
            return {"forward": partial(_poly_conv, layer, _joined(layer.blend, layer.project))}
        case PolyMLP():
            return {"forward": partial(_poly_mlp, layer)}
        case Term():
            share: Methods = {} if layer.more_mixes else {"added_to": partial(_added_to, layer)}
            return share | _faster_products(layer)
    return {}


def _faster_products(term: Term) -> Methods:
    match term:
        case NCPBlock():
            return {"first_terms": partial(_ncp_first_terms, term)}
        case CCPBlock(phi_activation=nn.Identity()):
            return {"first_terms": partial(_ccp_first_terms, term)}
        case NCPTerm(activation=nn.Identity()):
            return {
                "forward": lambda x, z, y: Normed(term.phi, term.conv, x).times(term.feedback(y))
            }
        case CCPTerm(activation=nn.Identity()):
            return {"forward": lambda x, z, y: Normed(term.phi, term.conv, x).times(y)}
    return {}


def _ncp_first_terms(block: NCPBlock, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    inner = block.phi_activation(Normed(block.phi, block.conv1, x).alone())
    return Normed(block.norm2, block.conv2, inner).plus_and_times(z)


def _ccp_first_terms(block: CCPBlock, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    y = Normed(block.norm1, block.conv1, x).plus(z)
    return y, Normed(block.phi, block.factor, x).times(y)


def _added_to(term: Term, y: Tensor, product: Tensor) -> Tensor:
    return Normed(term.mix_norm, term.mix, product, term.alpha).plus(y)


def _poly_conv(layer: PolyConv, last: Separable, x: Tensor, gate: Tensor) -> Tensor:
    return Normed(layer.norm, last, layer.product(x), gate).plus(x)


def _poly_mlp(layer: PolyMLP, x: Tensor, gate: Tensor) -> Tensor:
    # The gate can go before a convolution that has no bias.
    y: Tensor = x + layer.project(Normed(layer.norm, layer.expand, x, gate).of_halves())
    return y


def _mu_layer(layer: MuLayer, x: Tensor) -> Tensor:
    p = layer.norm_a(layer.shift(layer.a(x)))
    factor = Normed(layer.norm_b, layer.b, layer.shift(layer.d(x)), layer.alpha, offset=1)
    y: Tensor = layer.c(factor.times(p))
    return y


def _joined(depthwise: nn.Conv2d, pointwise: nn.Conv2d) -> Separable:
    both = Separable(depthwise, pointwise)
    vars(both).update(_faster_methods(both))
    return both


def _if_taken(
    fast: Callable[[Tensor], Tensor], plain: Callable[[Tensor], Tensor], x: Tensor
) -> Tensor:
    return fast(x) if kernels.takes(x) else plain(x)


def _drop_blocks(layer: DropBlock, x: Tensor) -> Tensor:
    """torch is slow to broadcast along the innermost axis, so the mask is written out in full."""
    return x * torch.empty_like(x).copy_(layer.mask(x)) if layer.training else x
