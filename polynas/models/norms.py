"""Normalisations: those that can stand for Φ, and those of PolyNeXt and MONet."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.models.layers import without_autocast


class IBN(nn.Module):
    """Instance norm on the first channels and BatchNorm on the rest (Pan et al., ECCV 2018)."""

    def __init__(self, instance_channels: int, batch_channels: int) -> None:
        super().__init__()
        self.inst = nn.InstanceNorm2d(instance_channels, affine=True)
        self.batch = nn.BatchNorm2d(batch_channels)

    def forward(self, x: Tensor) -> Tensor:
        first, rest = x.split([self.inst.num_features, self.batch.num_features], dim=1)
        return torch.cat([self.inst(first), self.batch(rest)], dim=1)


class IterNorm(nn.Module):
    """Whitens groups of channels by Newton's iteration (Huang et al., CVPR 2019)."""

    LARGEST_GROUP = 64
    ITERATIONS = 5
    EPSILON = 1e-5

    running_mean: Tensor
    running_matrix: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        size = math.gcd(channels, self.LARGEST_GROUP)
        groups = channels // size
        self.momentum = 0.1
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(groups, size, 1))
        self.register_buffer("running_matrix", torch.empty(groups, size, size))
        if not self.running_matrix.is_meta:
            self.running_matrix.copy_(torch.eye(size))

    def forward(self, x: Tensor) -> Tensor:
        groups, size, _ = self.running_mean.shape
        # The iteration cubes its matrix, which bfloat16 is too coarse for.
        with without_autocast(x):
            # With channels last, a row per pixel is a view and not a copy.
            pixels = x.to(self.weight.dtype).permute(0, 2, 3, 1)
            rows = pixels.reshape(-1, groups, size).transpose(0, 1)
            if self.training:
                mean = rows.mean(dim=1, keepdim=True)
                centred = rows - mean
                matrix = self._whitening_matrix(centred)
                self.running_mean.lerp_(mean.detach().mT, self.momentum)
                self.running_matrix.lerp_(matrix.detach(), self.momentum)
                # The weight scales the small matrix, which spares three passes over the map.
                white = centred @ (matrix.mT * self.weight.view(groups, 1, size))
                white = white.transpose(0, 1).reshape(pixels.shape)
            else:
                white = (rows - self.running_mean.mT) @ self.running_matrix.mT
                white = white.transpose(0, 1).reshape(pixels.shape) * self.weight
            return (white + self.bias).permute(0, 3, 1, 2).to(x.dtype)

    def _whitening_matrix(self, centred: Tensor) -> Tensor:
        _, samples, size = centred.shape
        identity = torch.eye(size, dtype=centred.dtype, device=centred.device)
        covariance = centred.mT @ centred / samples + self.EPSILON * identity
        trace = covariance.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None]
        normalised = covariance / trace
        root = identity.expand_as(covariance)
        for _ in range(self.ITERATIONS):
            root = 1.5 * root - 0.5 * root @ root @ root @ normalised
        return root * trace.rsqrt()


class ChannelNorm(nn.LayerNorm):
    """Layer norm of each pixel of a map, over its channels."""

    def forward(self, input: Tensor) -> Tensor:
        pixels = input.permute(0, 2, 3, 1)
        normal = functional.layer_norm(pixels, self.weight.shape, self.weight, self.bias, self.eps)
        return normal.permute(0, 3, 1, 2)


class PositionNorm(nn.Module):
    """Each pixel has one mean and variance, over the batch and all channels, and a scale.

    Their running averages serve at inference, so it only adds and multiplies there.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.momentum, self.eps = 0.1, 1e-5
        self.weight = nn.Parameter(torch.ones(channels))
        self.position = nn.Parameter(torch.ones(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_var", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            variance, mean = torch.var_mean(x.to(mean.dtype), dim=(0, 1), correction=0)
            self.learn(mean.detach(), variance.detach())
        by_pixel = self.position * (variance + self.eps).rsqrt()
        return ((x - mean) * by_pixel * self.weight[:, None, None]).to(x.dtype)

    def learn(self, mean: Tensor, variance: Tensor) -> None:
        self.running_mean.lerp_(mean, self.momentum)
        self.running_var.lerp_(variance, self.momentum)


def make_phi(kind: str, channels: int, ibn_ratio: float) -> nn.Module:
    if kind == "iternorm":
        return IterNorm(channels)
    if kind == "none":
        return nn.Identity()
    # The nudge keeps 0.29 × 100, which is 28.999…, from losing a channel.
    by_instance = {"batch": 0, "instance": channels, "ibn": int(ibn_ratio * channels + 1e-9)}[kind]
    if by_instance == 0:
        return nn.BatchNorm2d(channels)
    if by_instance == channels:
        return nn.InstanceNorm2d(channels, affine=True)
    return IBN(by_instance, channels - by_instance)
