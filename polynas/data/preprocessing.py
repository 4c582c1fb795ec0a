"""From a file to a network's input, exactly as in validation."""

import warnings

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import Medium
from polynas.config.values import Count, Real, Section
from polynas.data.audio import read_audio
from polynas.data.images import read_image


class Preprocessing(Section):
    medium: Medium
    resize: Count  # the shorter side is scaled to this, and then the centre is cropped
    crop: Count
    mean: tuple[Real, ...]  # of each channel, with pixels from 0 to 1
    std: tuple[Real, ...]

    def read(self, file: str) -> NDArray[np.float64]:
        """As channels × rows × columns."""
        with warnings.catch_warnings(action="ignore"):  # Pillow's, of odd metadata
            if self.medium == "audio":
                pixels = read_audio(file, self.resize)
            else:
                pixels = read_image(file, len(self.mean), self.resize)
        start = (self.resize - self.crop) // 2
        centre = pixels[start : start + self.crop, start : start + self.crop]
        return np.transpose((centre / 255 - np.array(self.mean)) / np.array(self.std), (2, 0, 1))
