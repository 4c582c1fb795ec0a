"""Supervised convolutional kernel networks (Mairal, NeurIPS 2016).

The layout that the polynomial-networks paper compares with is unpublished. Ours is one 3×3
kernel layer and one pooling for each width, then a linear layer on standardised features.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from pydantic import field_validator
from torch import Tensor, nn
from torch.nn import functional

from polynas.config.families import InputShape, ModelConfig
from polynas.config.values import OneOrMore, Positive
from polynas.errors import CombinationError
from polynas.models.layers import without_autocast
from polynas.models.stages import Width, require_depth_fits, scaled

_PATCH = 3
_SHARPNESS = 1 / 0.6**2  # 1 / σ² of the Gaussian kernel on the sphere
_RIDGE = 1e-3  # keeps κ(ZᵀZ) invertible when two filters nearly agree
_EPSILON = 1e-6
_KMEANS_ROUNDS = 10
_KMEANS_PATCHES = 10_000


class SCKNConfig(ModelConfig):
    family: Literal["sckn"] = "sckn"
    # With these, the count is within 3% of the paper's on each of its four data sets.
    widths: OneOrMore[Width] = (256, 384, 432, 256)
    width_scale: Positive = 1.0
    he: bool = False

    @field_validator("he")
    @classmethod
    def _refuse_he(cls, he: bool) -> bool:
        if he:
            raise CombinationError((), "sckn has no form that only adds and multiplies.")
        return he

    def canonical(self, shape: InputShape) -> Self:
        require_depth_fits(shape, len(self.widths))
        widths = tuple(scaled(width, self.width_scale) for width in self.widths)
        return self.changed(widths=widths, width_scale=1.0)

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return SCKN(self, shape, classes)

    @torch.no_grad()
    def start_from(self, network: nn.Module, images: Callable[[], Tensor]) -> None:
        x = images()
        for layer in (each for each in network.modules() if isinstance(each, KernelLayer)):
            layer.start_from(x)
            x = layer(x)

    @property
    def can_be_captured(self) -> bool:
        return False  # an eigendecomposition waits for the host

    def summary(self) -> str:
        return f"sckn, {' '.join(map(str, self.widths))}"


def _kappa(cosine: Tensor) -> Tensor:
    return torch.exp(_SHARPNESS * (cosine - 1))


class _InverseRoot(torch.autograd.Function):
    """A^(-1/2). The gradient of `eigh` itself divides by gaps between eigenvalues."""

    @staticmethod
    def forward(context: Any, matrix: Tensor) -> Tensor:
        # A diverged network should show as a loss that is not finite, not as a solver's error.
        values, vectors = torch.linalg.eigh(matrix.nan_to_num())
        roots = values.clamp(min=_EPSILON).sqrt()
        context.save_for_backward(roots, vectors)
        return torch.matmul(vectors / roots, vectors.T)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        roots, vectors = context.saved_tensors
        slopes = -1 / (roots[:, None] * roots * (roots[:, None] + roots))
        return torch.matmul(vectors @ (slopes * (vectors.T @ gradient @ vectors)), vectors.T)


class KernelLayer(nn.Module):
    """Maps each patch x to ‖x‖ κ(ZᵀZ)^(-1/2) κ(Zᵀx / ‖x‖), then pools with a Gaussian."""

    frozen: Tensor | None

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.empty(filters, inputs, _PATCH, _PATCH))
        nn.init.normal_(self.filters, std=1 / math.sqrt(inputs * _PATCH**2))
        self.register_buffer("frozen", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # The inverse root magnifies rounding, which bfloat16 has too much of.
        with without_autocast(x):
            x = x.to(self.filters.dtype)
            unit = functional.normalize(self.filters.flatten(1), dim=1)
            energy = functional.avg_pool2d(x.square().sum(dim=1, keepdim=True), _PATCH, 1, 1)
            contrast = (energy * _PATCH**2 + _EPSILON).sqrt()
            cosines = functional.conv2d(x, unit.reshape(self.filters.shape), padding=1) / contrast
            projection = self._projection() if self.frozen is None else self.frozen
            # Both are linear, and pooling first leaves a quarter of the pixels to project.
            return functional.conv2d(self._pooled(_kappa(cosines) * contrast), projection)

    def freeze(self) -> None:
        """Work out the projection once. ONNX has no eigendecomposition."""
        self.frozen = self._projection().detach()

    def start_from(self, x: Tensor) -> None:
        """Spherical k-means on patches of `x`."""
        patches = functional.unfold(x, _PATCH, padding=1).transpose(1, 2).flatten(0, 1)
        chosen = torch.randint(len(patches), (_KMEANS_PATCHES,), device=x.device)
        patches = functional.normalize(patches[chosen], dim=1)
        # A little of the random start stays, so that no two filters, and no filter and 0, agree.
        noise = 0.01 * self.filters.flatten(1)
        centres = patches[torch.arange(len(noise), device=x.device) % len(patches)] + noise
        for _ in range(_KMEANS_ROUNDS):
            nearest = (patches @ centres.T).argmax(dim=1)
            centres = functional.normalize(centres.index_add(0, nearest, patches), dim=1)
        self.filters.copy_((centres + noise).reshape(self.filters.shape))

    def _projection(self) -> Tensor:
        unit = functional.normalize(self.filters.flatten(1), dim=1)
        gram = _kappa(unit @ unit.T) + _RIDGE * torch.eye(len(unit), device=unit.device)
        root: Tensor = _InverseRoot.apply(gram)
        return root[:, :, None, None]

    def _pooled(self, x: Tensor) -> Tensor:
        offsets = torch.arange(-2, 3, dtype=self.filters.dtype, device=self.filters.device)
        bell = torch.softmax(-(offsets**2) / 4, dim=0)  # σ = stride / √2
        window = torch.outer(bell, bell).repeat(len(self.filters), 1, 1, 1)
        return functional.conv2d(x, window, stride=2, padding=2, groups=len(self.filters))


class SCKN(nn.Module):
    def __init__(self, config: SCKNConfig, shape: InputShape, classes: int) -> None:
        super().__init__()
        widths = (shape.channels, *config.widths)
        self.layers = nn.Sequential(*map(KernelLayer, widths[:-1], widths[1:]))
        stride = 2 ** len(config.widths)
        features = widths[-1] * math.ceil(shape.height / stride) * math.ceil(shape.width / stride)
        self.head_norm = nn.BatchNorm1d(features, affine=False)
        self.head = nn.Linear(features, classes)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.head_norm(self.layers(x).flatten(1)))
        return logits
