"""RandAugment (Cubuk et al., 2020) for a batch: two operations an image, each half of the time."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

_ROUNDS = 2
_MAGNITUDE, _MAGNITUDE_SPREAD = 0.9, 0.05

Operation = Callable[[Tensor, float], Tensor]  # of uint8 N×C×H×W, and a strength from -1 to 1


def randaugment(pixels: Tensor) -> Tensor:
    """Takes and gives N×H×W×C. Images that draw the same operation go through it together."""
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

    def moved(x: Tensor, angle: float = 0, by: complex = 0, shear: complex = 0) -> Tensor:
        offset = [by.real * x.shape[3], by.imag * x.shape[2]]
        smooth = ops.InterpolationMode.BILINEAR
        result: Tensor = ops.affine(x, angle, offset, 1, [shear.real, shear.imag], smooth, 128)
        return result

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
        lambda x, s: ops.adjust_sharpness(x, 1 + 0.9 * s),
        lambda x, s: moved(x, angle=30 * s),
        lambda x, s: moved(x, shear=17 * s),
        lambda x, s: moved(x, shear=17j * s),
        lambda x, s: moved(x, by=0.45 * s),
        lambda x, s: moved(x, by=0.45j * s),
    )
