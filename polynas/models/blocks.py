"""The polynomial blocks. `*` is the Hadamard product; docs/networks.md has the equations.

NCP and PDC of degree 2 are the paper's. CCP, degrees above 2 and the `previous` and `stage`
dense patterns are ours, built from the recursions in its appendices A and B.
"""

import functools
import math
import operator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from polynas.config.families.polynet import PolyNetConfig
from polynas.models.layers import Separable, make_activation, make_conv
from polynas.models.norms import IterNorm, make_phi
from polynas.models.staged import bottleneck_tail, make_projection

_WIDE_VARIANCE = 16  # times 1 / fan-in


@dataclass(frozen=True)
class BlockSpec:
    """One block's place in its network."""

    config: PolyNetConfig
    stage: int
    inputs: int
    stride: int
    kept_channels: int  # of the earlier products that reach this block; 0 if none do

    @property
    def width(self) -> int:
        return self.config.widths[self.stage]

    @property
    def rank(self) -> int:
        return self.config.ranks[self.stage]

    @property
    def degree(self) -> int:
        return self.config.block_degree[self.stage]

    def conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        if kernel == 1 or self.config.conv == "full":
            return make_conv(inputs, outputs, kernel, stride)
        depthwise = make_conv(inputs, inputs, kernel, stride, groups=inputs)
        return Separable(depthwise, make_conv(inputs, outputs, 1))

    def wide_conv(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        return self.widened(self.conv(inputs, outputs, kernel, stride))

    def widened(self, layers: nn.Module) -> nn.Module:
        """Apply `init: wide`, if that is asked for, to the convolutions in `layers`."""
        if self.config.init == "wide":
            for weight in (each for each in layers.parameters() if each.ndim == 4):
                nn.init.normal_(weight, std=math.sqrt(_WIDE_VARIANCE / weight.shape[1:].numel()))
        return layers

    def phi(self, channels: int) -> nn.Module:
        return make_phi(self.config.phi[self.stage], channels, self.config.ibn_ratio)


class Term(nn.Module):
    """Turns a product p into its share of the output, α · BN(mix(p))."""

    def __init__(self, spec: BlockSpec, mix_kernel: int | None) -> None:
        super().__init__()
        start = spec.config.alpha
        self.alpha = None if start is None else nn.Parameter(torch.full((1,), start))
        self.mix: nn.Module = nn.Identity()
        self.mix_norm = nn.BatchNorm2d(spec.width)
        self.more_mixes = nn.Sequential()
        if mix_kernel is not None:
            self.mix = spec.wide_conv(spec.rank, spec.width, mix_kernel)
            for _ in range(spec.config.mix_layers - 1):
                self.more_mixes.append(spec.wide_conv(spec.width, spec.width, mix_kernel))
                self.more_mixes.append(nn.BatchNorm2d(spec.width))

    def added_to(self, y: Tensor, product: Tensor) -> Tensor:
        mixed: Tensor = self.more_mixes(self.mix_norm(self.mix(product)))
        # A float32 α would promote every later bfloat16 tensor of the network.
        return y + (mixed if self.alpha is None else mixed * self.alpha.to(mixed.dtype))


class CCPTerm(Term):
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__(spec, mix_kernel=None)
        self.conv = spec.conv(spec.inputs, spec.width, 3, spec.stride)
        self.phi = spec.phi(spec.width)
        self.activation = make_activation(spec.config.activation)

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return torch.mul(self.activation(self.phi(self.conv(x))), y)


class NCPTerm(Term):
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__(spec, mix_kernel=1)
        self.conv = spec.conv(spec.inputs, spec.width, 3, spec.stride)
        self.phi = spec.phi(spec.width)
        self.activation = make_activation(spec.config.activation)
        self.feedback = make_conv(spec.width, spec.width, 1, bias=True)

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return torch.mul(self.activation(self.phi(self.conv(x))), self.feedback(y))


class PDCTerm(Term):
    def __init__(self, spec: BlockSpec, degree: int) -> None:
        super().__init__(spec, mix_kernel=3)
        self.factors = nn.ModuleList(spec.conv(spec.width, spec.rank, 3) for _ in range(degree))

    def forward(self, x: Tensor, z: Tensor, y: Tensor) -> Tensor:
        return _product([factor(z) for factor in self.factors])


class Block(Term):
    """A shortcut, a linear branch, and a term for each degree from 2 up.

    The block is its own second-degree term, which keeps the paper's tensors at the top level
    of the stored format. Higher terms are in `higher`.
    """

    def __init__(self, spec: BlockSpec, mix_kernel: int | None, higher: list[Term]) -> None:
        super().__init__(spec, mix_kernel)
        self.higher = nn.ModuleList(higher)
        self.short_conv, self.short_norm = make_projection(spec.inputs, spec.width, spec.stride)
        self.phi_activation = make_activation(spec.config.activation)
        self.activation = make_activation(spec.config.activation)
        if spec.kept_channels:
            self.carry_conv, self.carry_norm = make_projection(
                spec.kept_channels, spec.rank, spec.stride
            )
            self.dense_conv = make_conv(spec.rank, spec.rank, 1, bias=True)
            self.dense_norm = IterNorm(spec.rank)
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
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__(spec, None, [CCPTerm(spec) for _ in range(spec.degree - 2)])
        self.conv1 = spec.wide_conv(spec.inputs, spec.width, 3, spec.stride)
        self.norm1 = nn.BatchNorm2d(spec.width)
        self.factor = spec.conv(spec.inputs, spec.width, 3, spec.stride)
        self.phi = spec.phi(spec.width)

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        y = z + self.norm1(self.conv1(x))
        return y, self.phi_activation(self.phi(self.factor(x))) * y


class _BranchBlock(Block):
    """A block whose linear part is ResNet's branch, h = BN(conv(Φ(conv(x))))."""

    def __init__(self, spec: BlockSpec, mix_kernel: int, higher: list[Term]) -> None:
        super().__init__(spec, mix_kernel, higher)
        inner = spec.config.inner_width(spec.width)
        if spec.config.branch == "basic":
            self.conv1 = spec.wide_conv(spec.inputs, inner, 3, spec.stride)
            self.conv2 = spec.wide_conv(inner, spec.width, 3)
        else:
            self.conv1 = spec.wide_conv(spec.inputs, inner, 1)
            tail = bottleneck_tail(spec.config, spec.width, spec.stride)
            self.conv2 = spec.widened(nn.Sequential(*tail))
        self.phi = spec.phi(inner)
        self.norm2 = nn.BatchNorm2d(spec.width)

    def branch(self, x: Tensor) -> Tensor:
        h: Tensor = self.norm2(self.conv2(self.phi_activation(self.phi(self.conv1(x)))))
        return h


class NCPBlock(_BranchBlock):
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__(spec, 1, [NCPTerm(spec) for _ in range(spec.degree - 2)])

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        h = self.branch(x)
        return h + z, h * z


class PDCBlock(_BranchBlock):
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__(spec, 3, [PDCTerm(spec, degree) for degree in range(3, spec.degree + 1)])
        self.u = spec.conv(spec.width, spec.rank, 3)
        self.v = spec.conv(spec.width, spec.rank, 3)

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        return self.branch(x) + z, self.u(z) * self.v(z)


def make_block(spec: BlockSpec) -> Block:
    kinds = {"ncp": NCPBlock, "ccp": CCPBlock, "pdc": PDCBlock}
    return kinds[spec.config.decomposition[spec.stage]](spec)


def _product(factors: list[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, factors)
