"""From a file to a network's input, exactly as in validation."""

import warnings

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import Medium
from polynas.config.values import Count, Real, Section
from polynas.data.audio import read_audio
from polynas.data.images import read_image
from polynas.data.source import Pixels


class Preprocessing(Section):
    medium: Medium
    resize: Count  # the shorter side is scaled to this, and then the centre is cropped
    crop: Count
    mean: tuple[Real, ...]  # of each channel, with pixels from 0 to 1
    std: tuple[Real, ...]

    def gives(self, shape: tuple[int, int, int]) -> bool:
        is_sound = len(self.mean) == len(self.std) and all(self.std) and self.crop <= self.resize
        return is_sound and shape == (len(self.mean), self.crop, self.crop)

    def read(self, file: str) -> NDArray[np.float64]:
        """A network's input, as channels × rows × columns."""
        return self.normalised(self.pixels(file))

    def normalised(self, pixels: Pixels) -> NDArray[np.float64]:
        return np.transpose((pixels / 255 - np.array(self.mean)) / np.array(self.std), (2, 0, 1))

    def pixels(self, file: str) -> Pixels:
        """What the network sees, as rows × columns × channels."""
        with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd metadata
            if self.medium == "audio":
                pixels = read_audio(file, self.resize)
            else:
                pixels = read_image(file, len(self.mean), self.resize)
        start = (self.resize - self.crop) // 2
        return pixels[start : start + self.crop, start : start + self.crop]
