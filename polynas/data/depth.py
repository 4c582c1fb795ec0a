"""Brings values of more than 8 bits to 8, by one scale for a whole data set."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import ValueRange
from polynas.data.source import Pixels

_USUAL_WHITES = (1, 255, 65535)
_ROWS_AT_A_TIME = 256


def extent(values: NDArray[Any]) -> ValueRange:
    """The least and the greatest, but for a few dead or hot pixels."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0, 0
    outliers = min(2 + finite.size // 10_000, (finite.size - 1) // 2)
    finite.partition([outliers, -1 - outliers])
    return float(finite[outliers]), float(finite[-1 - outliers])


def shared_range(extents: Iterable[ValueRange]) -> ValueRange:
    """A type's usual range if the values fill half of it, and otherwise their own."""
    lows, highs = zip(*extents, strict=True)
    low, high = min(lows), max(highs)
    for white in _USUAL_WHITES:
        if low >= 0 and high <= white <= 2 * (high - low):
            return 0, white
    black = 0 if 0 <= low <= high / 2 else low
    return black, high if high > black else black + 1


def usual_range(values: NDArray[Any]) -> ValueRange:
    """For a file by itself. Only 16 bits say what their range is."""
    if values.dtype.kind == "u" and values.itemsize == 2:
        return 0, 65535
    high, whites = extent(values)[1], _USUAL_WHITES[values.dtype.kind != "f" :]
    return 0, next((white for white in whites if high <= white), whites[-1])


def eight_bit(values: NDArray[Any], value_range: ValueRange) -> Pixels:
    black, white = value_range
    pixels = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _ROWS_AT_A_TIME):
        rows = slice(top, top + _ROWS_AT_A_TIME)
        levels = np.nan_to_num(values[rows].astype(np.float32), nan=black).clip(black, white)
        pixels[rows] = np.rint((levels - black) * (255 / (white - black)))
    return pixels


def array_range(images: NDArray[Any]) -> tuple[float, float]:
    if images.dtype == np.uint8:
        return 0, 255
    low, high = float(images.min()), float(images.max())
    black, white = shared_range(map(extent, images))
    if white <= 1 < high or high - low > 4 * (white - black):
        return black, white  # or a few hot pixels would turn the rest black
    if low >= 0 and 1 < high <= 255:
        return 0, 255
    return (0, 1) if low >= 0 and high <= 1 else (low, max(high, low + 1e-9))


def array_in_8_bits(images: NDArray[Any], black: float, white: float) -> Pixels:
    levels = (images.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.rint(levels.clip(0, 255)), dtype=np.uint8)
