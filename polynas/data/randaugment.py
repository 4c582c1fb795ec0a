"""RandAugment (Cubuk et al., 2020) for a batch: two operations an image, each half of the time."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_ROUNDS = 2
_MAGNITUDE, _MAGNITUDE_SPREAD = 0.9, 0.05
_GREY = 128

Operation = Callable[[Tensor, float], Tensor]  # of uint8 N×C×H×W, and a strength from -1 to 1


def randaugment(pixels: Tensor) -> Tensor:
    """Takes and gives N×S×S×C. Images that draw the same operation go through it together."""
    images, operations = pixels.permute(0, 3, 1, 2).to(torch.uint8, copy=True), _operations()
    for _ in range(_ROUNDS):
        # Drawn on the host, which must know the size of each group.
        drawn = torch.randint(2 * len(operations), (len(images),))
        strengths = (_MAGNITUDE + _MAGNITUDE_SPREAD * torch.randn(len(operations))).clamp(max=1)
        strengths *= 2 * torch.randint(2, strengths.shape) - 1
        order = drawn.argsort(stable=True).to(images.device, non_blocking=True)
        groups = order.split(drawn.bincount().tolist())
        for operation, strength, group in zip(operations, strengths.tolist(), groups, strict=False):
            if len(group):
                images[group] = operation(images[group], strength)
    return images.permute(0, 2, 3, 1)


@functools.cache
def _operations() -> tuple[Operation, ...]:
    from torchvision.transforms.v2 import functional as ops  # takes a second

    return (
        lambda x, _: ops.autocontrast(x),
        lambda x, _: ops.equalize(x),
        lambda x, _: ops.invert(x),
        lambda x, s: ops.posterize(x, max(1, 4 - int(4 * abs(s)))),
        lambda x, s: ops.solarize(x, 255 * (1 - abs(s))),
        lambda x, s: torch.where(x < 128, x + int(110 * abs(s)), x),
        lambda x, s: ops.adjust_saturation(x, 1 + 0.9 * s),
        lambda x, s: ops.adjust_contrast(x, 1 + 0.9 * s),
        lambda x, s: ops.adjust_brightness(x, 1 + 0.9 * s),
        lambda x, s: _sharpened(x, 0.9 * s),
        lambda x, s: _rotated(x, math.radians(30 * s)),
        lambda x, s: _warped(x, [[1, math.tan(math.radians(17 * s)), 0], [0, 1, 0]]),
        lambda x, s: _warped(x, [[1, 0, 0], [math.tan(math.radians(17 * s)), 1, 0]]),
        lambda x, s: _warped(x, [[1, 0, -0.9 * s], [0, 1, 0]]),
        lambda x, s: _warped(x, [[1, 0, 0], [0, 1, -0.9 * s]]),
    )


# torchvision's own versions of the rest make the host wait while their constants go to a GPU.


def _sharpened(images: Tensor, amount: float) -> Tensor:
    if images.shape[2] < 3:
        return images
    result = images.float()
    inside = result[..., 1:-1, 1:-1]
    blurred = (9 * functional.avg_pool2d(result, 3, stride=1) + 4 * inside) / 13
    inside.lerp_(blurred.round_(), -amount)
    return result.clamp_(0, 255).to(torch.uint8)


def _rotated(images: Tensor, angle: float) -> Tensor:
    cos, sin = math.cos(angle), math.sin(angle)
    return _warped(images, [[cos, sin, 0], [-sin, cos, 0]])


def _warped(images: Tensor, source: list[list[float]]) -> Tensor:
    """The matrix gives the place that each pixel comes from, where a side runs from -1 to 1."""
    matrix = torch.tensor([source], dtype=torch.float32).to(images.device, non_blocking=True)
    grid = functional.affine_grid(matrix, [1, *images.shape[1:]], align_corners=False)
    with_cover = functional.pad(images.float(), (0, 0, 0, 0, 0, 1), value=1)
    moved = functional.grid_sample(
        with_cover, grid.expand(len(images), -1, -1, -1), align_corners=False
    )
    return (_GREY + (moved[:, :-1] - _GREY) * moved[:, -1:]).round_().to(torch.uint8)
