"""Augments a whole batch at once, on the device that holds it. Nothing here waits for a GPU."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from polynas.data.randaugment import randaugment

_PADDING = 4
_SHIFT = 1 / 16  # of the side
_AREA = (0.08, 1.0)
_LOG_ASPECT = math.log(4 / 3)
_ERASED_SHARE = 0.25  # of the images
_ERASED_AREA = (0.02, 1 / 3)
_ERASED_LOG_ASPECT = math.log(10 / 3)


class _Wanted(NamedTuple):
    size: int
    mirrored: Tensor | None  # which images `flip` turns; None leaves it to chance


def augmented(
    pixels: Tensor, size: int, steps: Collection[str], mirrored: Tensor | None = None
) -> Tensor:
    """From uint8 N×H×W×C to float N×C×size×size in 0 to 255, channels last in memory."""
    wanted = _Wanted(size, mirrored)
    for name, step in _STEPS.items():
        if name is None or name in steps:
            pixels = step(pixels, wanted)
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.channels_last)


def mixed(
    images: Tensor, labels: Tensor, classes: int, steps: Collection[str]
) -> tuple[Tensor, Tensor]:
    """Blend each image with its neighbour, by one of the mixes among `steps`, if there is any.

    The labels then become a probability for each class.
    """
    if not (mixes := [mix for name, mix in _MIXES.items() if name in steps]):
        return images, labels
    others = mixes[int(torch.randint(len(mixes), ()))](images)
    targets = labels
    if labels.ndim == 1:
        targets = (labels[:, None] == torch.arange(classes, device=labels.device)).float()
    return (
        images.lerp_(images.roll(1, 0), others),
        targets.lerp_(targets.roll(1, 0), others.mean(dim=(2, 3))),
    )


def _resized_crop(pixels: Tensor, wanted: _Wanted) -> Tensor:
    count, channels = len(pixels), pixels.shape[3]
    area, aspect, *position = torch.rand(4, count, device=pixels.device)
    extent = _extents(area, aspect, _AREA, _LOG_ASPECT)
    centre = (1 - extent) * (2 * torch.stack(position, dim=1) - 1)
    affine = torch.cat([torch.diag_embed(extent), centre[:, :, None]], dim=2)
    shape = [count, channels, wanted.size, wanted.size]
    grid = functional.affine_grid(affine, shape, align_corners=False)
    images = pixels.permute(0, 3, 1, 2).float()
    crops = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return crops.permute(0, 2, 3, 1)


def _crop(pixels: Tensor, wanted: _Wanted) -> Tensor:
    padding = min(_PADDING, max(1, wanted.size // 8))  # four pixels would be half of a digit
    pixels = functional.pad(pixels, (0, 0, padding, padding, padding, padding))
    return _random_windows(pixels, wanted.size)


def _shift(pixels: Tensor, wanted: _Wanted) -> Tensor:
    """The edge is repeated, where `crop` brings in black."""
    side, reach = pixels.shape[1], max(1, round(wanted.size * _SHIFT))
    lines = torch.arange(-reach, side + reach, device=pixels.device).clamp(0, side - 1)
    return _random_windows(pixels.index_select(1, lines).index_select(2, lines), wanted.size)


def _centre(pixels: Tensor, wanted: _Wanted) -> Tensor:
    start = (pixels.shape[1] - wanted.size) // 2
    return pixels[:, start : start + wanted.size, start : start + wanted.size]


def _flip(pixels: Tensor, wanted: _Wanted) -> Tensor:
    count, mirrored = len(pixels), wanted.mirrored
    if mirrored is None:
        mirrored = torch.rand(count, 1, device=pixels.device)[:, 0] < 0.5
    # Picking whole images is ten times as fast on a CPU as `where` with a broadcast mask.
    rows = torch.arange(count, device=pixels.device) + count * mirrored
    return torch.cat([pixels, pixels.flip(2)]).index_select(0, rows)


def _erase(pixels: Tensor, wanted: _Wanted) -> Tensor:
    """Fill a rectangle with noise (Zhong et al., AAAI 2020)."""
    chance, area, aspect = torch.rand(3, len(pixels), device=pixels.device)
    extent = _extents(area, aspect, _ERASED_AREA, _ERASED_LOG_ASPECT)
    erased = _rectangles(extent * (chance < _ERASED_SHARE)[:, None], wanted.size)
    noise = torch.randint(256, pixels.shape, dtype=pixels.dtype, device=pixels.device)
    return torch.where(erased[..., None], noise, pixels)


def _mixup(images: Tensor) -> Tensor:
    """Zhang et al., ICLR 2018, with a uniform weight for each image."""
    return torch.rand(len(images), 1, 1, 1, device=images.device)


def _cutmix(images: Tensor) -> Tensor:
    """Yun et al., ICCV 2019, with a square of uniform area for each image."""
    extent = torch.rand(len(images), 1, device=images.device).sqrt().expand(-1, 2)
    return _rectangles(extent, images.shape[2])[:, None].float()


def _random_windows(pixels: Tensor, size: int) -> Tensor:
    count, side, _, channels = pixels.shape
    top, left = torch.randint(side - size + 1, (2, count, 1), device=pixels.device)
    lines = torch.arange(count, device=pixels.device)[:, None] * side + top
    starts = (lines + torch.arange(size, device=pixels.device)) * side + left
    # Each line of a window is one run of memory, so one gather copies whole lines.
    runs = pixels.flatten().unfold(0, size * channels, channels)
    return runs.index_select(0, starts.flatten()).view(count, size, size, channels)


def _extents(area: Tensor, aspect: Tensor, areas: tuple[float, float], log_aspect: float) -> Tensor:
    """From uniform draws to N×2 sides of rectangles, as shares of the image's."""
    area = areas[0] + (areas[1] - areas[0]) * area
    aspect = torch.exp(log_aspect * (2 * aspect - 1))
    return torch.stack([area * aspect, area / aspect], dim=1).sqrt().clamp(max=1)


def _rectangles(extent: Tensor, size: int) -> Tensor:
    """N×size×size, true in a rectangle of that `extent` at a random place."""
    start = (1 - extent) * torch.rand(extent.shape, device=extent.device)
    places = (torch.arange(size, device=extent.device) + 0.5) / size - start[..., None]
    across, down = ((places >= 0) & (places < extent[..., None])).unbind(dim=1)
    return down[:, :, None] & across[:, None, :]


# In the order of their use. The one without a name is always used.
_STEPS: dict[str | None, Callable[[Tensor, _Wanted], Tensor]] = {
    "resized_crop": _resized_crop,
    "crop": _crop,
    "shift": _shift,
    None: _centre,
    "flip": _flip,
    "randaugment": lambda pixels, _: randaugment(pixels),
    "erase": _erase,
}
# Each gives the weight of the other image, at each pixel or for all.
_MIXES: dict[str, Callable[[Tensor], Tensor]] = {"mixup": _mixup, "cutmix": _cutmix}
