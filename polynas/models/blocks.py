"""The polynomial blocks. `*` is the Hadamard product; docs/networks.md has the equations.

NCP and PDC of degree 2 are the paper's. CCP, degrees above 2 and the `previous` and `stage`
dense patterns are ours, built from the recursions in its appendices A and B.
"""

import functools
import operator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from polynas.models.layers import (
    Separable,
    make_activation,
    make_conv,
    make_depthwise,
    start_normal,
)
from polynas.models.norms import IterNorm, make_phi
from polynas.models.residual import ResidualConfig, bottleneck_tail, make_projection

_WIDE_VARIANCE = 16  # times 1 / fan-in


@dataclass(frozen=True)
class BlockPlan:
    """One block's place in its network, and its stage's keys."""

    config: ResidualConfig
    inputs: int
    size: tuple[int, int]  # of its input
    width: int
    rank: int
    stride: int
    degree: int
    kept_channels: int  # of the earlier products that reach this block; 0 if none do
    phi_kind: str
    ibn_ratio: float
    alpha: float | None
    mix_layers: int
    is_separable: bool
    starts_wide: bool

    def conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        if kernel == 1 or not self.is_separable:
            return make_conv(inputs, outputs, kernel, stride)
        return Separable(make_depthwise(inputs, kernel, stride), make_conv(inputs, outputs, 1))

    def wide_conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        return self.widened(self.conv(inputs, outputs, kernel, stride))

    def widened(self, layers: nn.Module) -> nn.Module:
        """Apply `init: wide`, if that is asked for, to the convolutions in `layers`."""
        if self.starts_wide:
            start_normal(layers, _WIDE_VARIANCE)
        return layers

    def phi(self, channels: int) -> nn.Module:
        return make_phi(self.phi_kind, channels, self.ibn_ratio)


class Term(nn.Module):
    """Turns a product p into its share of the output, α · BN(mix(p))."""

    def __init__(self, plan: BlockPlan, mix_kernel: int | None) -> None:
        super().__init__()
        start = plan.alpha
        self.alpha = None if start is None else nn.Parameter(torch.full((1,), start))
        self.mix: nn.Module = nn.Identity()
        self.mix_norm = nn.BatchNorm2d(plan.width)
        self.more_mixes = nn.Sequential()
        if mix_kernel is not None:
            self.mix = plan.wide_conv(plan.rank, plan.width, mix_kernel)
            for _ in range(plan.mix_layers - 1):
                self.more_mixes.append(plan.wide_conv(plan.width, plan.width, mix_kernel))
                self.more_mixes.append(nn.BatchNorm2d(plan.width))

    def added_to(self, y: Tensor, product: Tensor) -> Tensor:
        mixed: Tensor = self.more_mixes(self.mix_norm(self.mix(product)))
        # A float32 α would promote every later bfloat16 tensor of the network.
        return y + (mixed if self.alpha is None else mixed * self.alpha.to(mixed.dtype))


class CCPTerm(Term):
    def __init__(self, plan: BlockPlan) -> None:
        super().__init__(plan, mix_kernel=None)
        self.conv = plan.conv(plan.inputs, plan.width, 3, plan.stride)
        self.phi = plan.phi(plan.width)
        self.activation = make_activation(plan.config.activation)

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return torch.mul(self.activation(self.phi(self.conv(x))), y)


class NCPTerm(Term):
    def __init__(self, plan: BlockPlan) -> None:
        super().__init__(plan, NCPBlock.MIX_KERNEL)
        self.conv = plan.conv(plan.inputs, plan.width, 3, plan.stride)
        self.phi = plan.phi(plan.width)
        self.activation = make_activation(plan.config.activation)
        self.feedback = make_conv(plan.width, plan.width, 1, bias=True)

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return torch.mul(self.activation(self.phi(self.conv(x))), self.feedback(y))


class PDCTerm(Term):
    def __init__(self, plan: BlockPlan, degree: int) -> None:
        super().__init__(plan, PDCBlock.MIX_KERNEL)
        self.factors = nn.ModuleList(plan.conv(plan.width, plan.rank, 3) for _ in range(degree))

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return _product([factor(z) for factor in self.factors])


class Block(Term):
    """A shortcut, a linear branch, and a term for each degree from 2 up.

    The block is its own second-degree term, which keeps the paper's tensors at the top level
    of the stored format. Higher terms are in `higher`.
    """

    MIX_KERNEL: ClassVar[int | None] = None  # of the convolution after its product, if it has one
    HAS_RANK: ClassVar[bool] = False  # whether its product has `rank` channels, and not `width`

    def __init__(self, plan: BlockPlan, higher: list[Term]) -> None:
        super().__init__(plan, self.MIX_KERNEL)
        self.higher = nn.ModuleList(higher)
        self.short_conv, self.short_norm = make_projection(plan.inputs, plan.width, plan.stride)
        self.phi_activation = make_activation(plan.config.activation)
        self.activation = make_activation(plan.config.activation)
        if plan.kept_channels:
            self.carry_conv, self.carry_norm = make_projection(
                plan.kept_channels, plan.rank, plan.stride
            )
            self.dense_conv = make_conv(plan.rank, plan.rank, 1, bias=True)
            self.dense_norm = IterNorm(plan.rank)
            self.theta = nn.Parameter(torch.zeros(1))

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The linear part of the output, and the second-degree product."""
        raise NotImplementedError

    def forward(self, x: Tensor, kept: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the output, and `kept` (newest first) with this block's product added."""
        z = self.short_norm(self.short_conv(x))
        y, product = self.first_terms(x, z)
        term: Term = self
        for next_term in self.higher:
            assert isinstance(next_term, Term)
            y = term.added_to(y, product)
            term, product = next_term, next_term(x, z, y)
        if kept:
            kept = [self.carry_norm(self.carry_conv(earlier)) for earlier in kept]
            gate = self.dense_norm(self.dense_conv(_product(kept)))
            product = product * (1 + self.theta.to(gate.dtype) * gate)
        return self.activation(term.added_to(y, product)), [product, *kept]


class CCPBlock(Block):
    def __init__(self, plan: BlockPlan) -> None:
        super().__init__(plan, [CCPTerm(plan) for _ in range(plan.degree - 2)])
        self.conv1 = plan.wide_conv(plan.inputs, plan.width, 3, plan.stride)
        self.norm1 = nn.BatchNorm2d(plan.width)
        self.factor = plan.conv(plan.inputs, plan.width, 3, plan.stride)
        self.phi = plan.phi(plan.width)

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        y = z + self.norm1(self.conv1(x))
        return y, self.phi_activation(self.phi(self.factor(x))) * y


class _BranchBlock(Block):
    """A block whose linear part is ResNet's branch, h = BN(conv(Φ(conv(x))))."""

    def __init__(self, plan: BlockPlan, higher: list[Term]) -> None:
        super().__init__(plan, higher)
        inner = plan.config.inner_width(plan.width)
        if plan.config.branch == "basic":
            self.conv1 = plan.wide_conv(plan.inputs, inner, 3, plan.stride)
            self.conv2 = plan.wide_conv(inner, plan.width, 3)
        else:
            self.conv1 = plan.wide_conv(plan.inputs, inner, 1)
            tail = bottleneck_tail(plan.config, plan.width, plan.stride)
            self.conv2 = plan.widened(nn.Sequential(*tail))
        self.phi = plan.phi(inner)
        self.norm2 = nn.BatchNorm2d(plan.width)

    def branch(self, x: Tensor) -> Tensor:
        h: Tensor = self.norm2(self.conv2(self.phi_activation(self.phi(self.conv1(x)))))
        return h


class NCPBlock(_BranchBlock):
    MIX_KERNEL = 1

    def __init__(self, plan: BlockPlan) -> None:
        super().__init__(plan, [NCPTerm(plan) for _ in range(plan.degree - 2)])

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        h = self.branch(x)
        return h + z, h * z


class PDCBlock(_BranchBlock):
    MIX_KERNEL, HAS_RANK = 3, True

    def __init__(self, plan: BlockPlan) -> None:
        super().__init__(plan, [PDCTerm(plan, degree) for degree in range(3, plan.degree + 1)])
        self.u = plan.conv(plan.width, plan.rank, 3)
        self.v = plan.conv(plan.width, plan.rank, 3)

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        return self.branch(x) + z, self.u(z) * self.v(z)


BLOCKS: dict[str, type[NCPBlock | CCPBlock | PDCBlock]] = {
    "ncp": NCPBlock,
    "ccp": CCPBlock,
    "pdc": PDCBlock,
}


def _product(factors: list[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, factors)
