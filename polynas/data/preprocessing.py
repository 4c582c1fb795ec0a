"""From a file to a network's input, exactly as in validation."""

import warnings
from tokenize import TokenError
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from polynas.config.datasets import (
    DEFAULT_SAMPLE_RATE,
    LARGEST_IMAGE_SIZE,
    Fit,
    Medium,
    SampleRate,
    Standardize,
)
from polynas.config.values import Count, Real, Section
from polynas.data.audio import read_audio
from polynas.data.images import read_image
from polynas.data.source import File, Pixels
from polynas.data.taming import Usual, standardized
from polynas.errors import InputError

Side = Annotated[Count, Field(le=2 * LARGEST_IMAGE_SIZE)]


class Decoding(Section):
    """How a file becomes a square of 8-bit pixels. A vector is one pixel of many channels."""

    medium: Medium
    resize: Side
    fit: Fit = "crop"
    value_range: tuple[Real, Real] | None = None  # black and white, for more than 8 bits
    sample_rate: SampleRate = DEFAULT_SAMPLE_RATE

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.medium == "vector" else np.uint8)

    def square(self, file: File, channels: int) -> Pixels:
        if self.medium == "vector":
            return _read_vector(file, channels)
        if self.medium == "audio":
            return read_audio(file, self.resize, self.sample_rate)
        return read_image(file, channels, self.resize, self.value_range, self.fit)

    def to_tree(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Preprocessing(Decoding):
    crop: Side  # of the centre
    mean: tuple[Real, ...]  # of each channel, with pixels from 0 to 1
    std: tuple[Real, ...]
    standardize: Standardize = "dataset"
    usual: Usual | None = None

    def gives(self, shape: tuple[int, int, int]) -> bool:
        is_sound = len(self.mean) == len(self.std) and all(self.std) and self.crop <= self.resize
        is_sound &= self.value_range is None or self.value_range[0] < self.value_range[1]
        return is_sound and shape == (len(self.mean), self.crop, self.crop)

    def read(self, file: File) -> NDArray[np.float64]:
        """A network's input, as channels × rows × columns."""
        return self.normalised(self.pixels(file))

    def normalised(self, pixels: Pixels) -> NDArray[np.float64]:
        if self.medium == "vector":
            return pixels.reshape(-1, 1, 1).astype(float)
        pictures = pixels[None] / 255
        if self.usual is not None:
            pictures = self.usual.tamed(pictures)
        if self.standardize == "image":
            return np.transpose(standardized(pictures)[0], (2, 0, 1))
        return np.transpose((pictures[0] - np.array(self.mean)) / np.array(self.std), (2, 0, 1))

    def pixels(self, file: File) -> Pixels:
        """What the network sees, as rows × columns × channels."""
        with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd metadata
            return self.cropped(self.square(file, len(self.mean)))

    def cropped(self, square: Pixels) -> Pixels:
        start = (self.resize - self.crop) // 2
        return square[start : start + self.crop, start : start + self.crop]


def _read_vector(file: File, length: int) -> NDArray[Any]:
    try:
        vector = np.load(file, allow_pickle=False).astype(np.float32).reshape(1, 1, length)
        if np.isfinite(vector).all():
            return np.asarray(vector)
    except (OSError, ValueError, EOFError, AttributeError, TokenError):
        pass
    raise InputError(f"{file} is not an .npy file of {length} finite numbers.")
