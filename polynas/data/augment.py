"""Augments a whole batch at once, on the device that holds it."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

_PADDING = 4
_AREA = (0.08, 1.0)
_LOG_ASPECT = math.log(4 / 3)


def augmented(pixels: Tensor, size: int, steps: Collection[str]) -> Tensor:
    """From uint8 N×H×W×C to float N×C×size×size in 0 to 255, channels last in memory."""
    if "resized_crop" in steps:
        pixels = _resized_crop(pixels, size)
    if "crop" in steps or "flip" in steps:
        pixels = _crop_and_flip(pixels, size, crop="crop" in steps, flip="flip" in steps)
    start = (pixels.shape[1] - size) // 2
    centre = pixels[:, start : start + size, start : start + size]
    return centre.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.channels_last)


def _crop_and_flip(pixels: Tensor, size: int, *, crop: bool, flip: bool) -> Tensor:
    count, device = len(pixels), pixels.device
    if crop:
        padding = min(_PADDING, max(1, size // 8))  # four pixels would be half of a digit
        pixels = functional.pad(pixels, (0, 0, padding, padding, padding, padding))
        corners = torch.randint(pixels.shape[1] - size + 1, (2, count, 1), device=device)
    else:
        corners = torch.full((2, count, 1), (pixels.shape[1] - size) // 2, device=device)
    rows, columns = corners + torch.arange(size, device=device)
    if flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    # One gather does every image's own crop and flip.
    images = torch.arange(count, device=device)
    return pixels[images[:, None, None], rows[:, :, None], columns[:, None, :]]


def _resized_crop(pixels: Tensor, size: int) -> Tensor:
    count, channels = len(pixels), pixels.shape[3]
    area, aspect, *position = torch.rand(4, count, device=pixels.device)
    area = _AREA[0] + (_AREA[1] - _AREA[0]) * area
    aspect = torch.exp(_LOG_ASPECT * (2 * aspect - 1))
    extent = torch.stack([area * aspect, area / aspect], dim=1).sqrt().clamp(max=1)
    centre = (1 - extent) * (2 * torch.stack(position, dim=1) - 1)
    affine = torch.cat([torch.diag_embed(extent), centre[:, :, None]], dim=2)
    grid = functional.affine_grid(affine, [count, channels, size, size], align_corners=False)
    images = pixels.permute(0, 3, 1, 2).float()
    crops = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return crops.permute(0, 2, 3, 1)
