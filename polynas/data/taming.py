"""Brings a picture that is unlike the training data back to what a network knows.

A polynomial explodes on more contrast or noise than it has seen, and fades on less contrast.

Pictures are N × rows × columns × channels, from 0 to 1. All that is done to them is spelt alike
for an array and for a tensor, since an encrypted client has no torch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polynas.config.values import Real, Section

Pictures = Any

_AXES = (1, 2, 3)
_LEAST_SPREAD = 0.002  # half a level in 255
_MOST_GAIN = 3  # or a blank picture would become noise
_SPREAD_OF_NOISE, _LARGEST_DEVIATION = 0.025, 2.5


class Usual(Section):
    """The bounds of the training pictures."""

    darkest: Real
    brightest: Real
    contrast: tuple[Real, Real]  # the least and the most of a picture's standard deviation
    roughness: Real  # the most of that of its finest detail

    @classmethod
    def among(cls, traits: NDArray[np.float32], labels: NDArray[np.int64], tail: float) -> "Usual":
        """No class has more than `tail` beyond a bound, since a trait may tell it apart."""
        ends = np.unique(labels, return_counts=True)[1].cumsum()
        classes = np.split(traits[np.argsort(labels), 2:], ends[:-1])
        lows, highs = np.stack([np.quantile(x, [tail, 1 - tail], axis=0) for x in classes], axis=1)
        least, (most, roughness) = lows[:, 0].min(), highs.max(axis=0).clip(_LEAST_SPREAD)
        found = (traits[:, 0].min(), traits[:, 1].max(), least, most, roughness)
        darkest, brightest, least, most, roughness = (round(float(x), 6) for x in found)
        return cls(
            darkest=darkest, brightest=brightest, contrast=(least, most), roughness=roughness
        )

    def tamed(self, pictures: Pictures) -> Pictures:
        pictures = pictures.clip(self.darkest, self.brightest)
        pictures = _within(pictures, _detail(pictures), 0, self.roughness)
        return _within(pictures, _centred(pictures), *self.contrast)


def traits_of(pictures: Pictures) -> NDArray[np.float32]:
    """A row for each, with what `Usual` bounds."""
    spreads = (_spread(part(pictures)).ravel() for part in (_centred, _detail))
    return np.stack([pictures.min(_AXES), pictures.max(_AXES), *spreads], axis=1)


def standardized(pictures: Pictures) -> Pictures:
    """Each by its own mean and standard deviation."""
    centred = _centred(pictures)
    scaled = centred / (_spread(centred) + _SPREAD_OF_NOISE)
    return scaled.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)


def _within(pictures: Pictures, part: Pictures, least: float, most: float) -> Pictures:
    """With their `part` scaled to the nearer bound, if it is beyond one."""
    spread = _spread(part).clip(_LEAST_SPREAD, None)
    return pictures + part * ((spread.clip(least, most) / spread).clip(0, _MOST_GAIN) - 1)


def _centred(pictures: Pictures) -> Pictures:
    return pictures - pictures.mean(_AXES, keepdims=True)


def _detail(pictures: Pictures) -> Pictures:
    """What a 3 × 3 blur takes away."""
    smooth = pictures
    for _ in range(2):
        last = smooth.shape[1] - 1
        neighbours = smooth[:, [0, *range(last)]] + smooth[:, [*range(1, last + 1), last]]
        smooth = (smooth / 2 + neighbours / 4).swapaxes(1, 2)
    return pictures - smooth


def _spread(part: Pictures) -> Pictures:
    return (part * part).mean(_AXES, keepdims=True) ** 0.5
