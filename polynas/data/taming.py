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
_FAR_OUTSIDE = 0.07  # of the levels, for a pixel to be a blemish
_REACH = 3  # in pixels, of what fills a blemish
_INTACT = 0.85  # of the least contrast
_MOST_GAIN = 3  # or a blank picture would become noise
_SPREAD_OF_NOISE, _LARGEST_DEVIATION = 0.025, 2.5


class Usual(Section):
    """The bounds of the training pictures."""

    levels: tuple[Real, Real]  # the least and the most of any pixel
    brightness: tuple[Real, Real]  # of a picture's mean
    contrast: tuple[Real, Real]  # of its standard deviation
    roughness: Real  # the most of that of its finest detail

    @classmethod
    def among(cls, traits: NDArray[np.float32], labels: NDArray[np.int64], tail: float) -> "Usual":
        """No class has more than `tail` beyond a bound, since a trait may tell it apart."""
        ends = np.unique(labels, return_counts=True)[1].cumsum()
        classes = np.split(traits[np.argsort(labels), 3:], ends[:-1])
        lows, highs = np.stack([np.quantile(x, [tail, 1 - tail], axis=0) for x in classes], axis=1)
        most, roughness = highs.max(axis=0).clip(_LEAST_SPREAD)
        bounds = {
            "levels": (traits[:, 0].min(), traits[:, 1].max()),
            "brightness": (traits[:, 2].min(), traits[:, 2].max()),
            "contrast": (lows[:, 0].min(), most),
            "roughness": roughness,
        }
        return cls.parse({key: np.array(x, float).round(6).tolist() for key, x in bounds.items()})

    def tamed(self, pictures: Pictures) -> Pictures:
        pictures = self._without_blemishes(pictures)
        pictures = _centred(pictures) + _mean(pictures).clip(*self.brightness)
        pictures = _within(pictures, _detail(pictures), 0, self.roughness)
        return _within(pictures, _centred(pictures), *self.contrast)

    def _without_blemishes(self, pictures: Pictures) -> Pictures:
        """Pixels far outside the levels, such as a scan's black edge, are filled from nearby."""
        if self.levels == (0, 1):
            return pictures
        filled = pictures.clip(*self.levels)
        trust = 1 / (1 + ((pictures - filled) / _FAR_OUTSIDE) ** 4)
        for _ in range(_REACH):
            nearby = _blurred(trust)
            filled = trust * filled + (1 - trust) * _blurred(trust * filled) / nearby
            trust = trust + (1 - trust) * nearby
        # If little is left, they were the picture itself, as in a scan of pure black and white.
        is_intact = _spread(_centred(filled)) >= _INTACT * self.contrast[0]
        return pictures + (filled - pictures) * is_intact


def traits_of(pictures: Pictures) -> NDArray[np.float32]:
    """A row for each, with what `Usual` bounds."""
    spreads = (_spread(part(pictures)).ravel() for part in (_centred, _detail))
    return np.stack(
        [pictures.min(_AXES), pictures.max(_AXES), pictures.mean(_AXES), *spreads], axis=1
    )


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
    return pictures - _mean(pictures)


def _detail(pictures: Pictures) -> Pictures:
    return pictures - _blurred(pictures)


def _blurred(pictures: Pictures) -> Pictures:
    """By 1, 2, 1 along the rows and the columns."""
    for _ in range(2):
        last = pictures.shape[1] - 1
        neighbours = pictures[:, [0, *range(last)]] + pictures[:, [*range(1, last + 1), last]]
        pictures = (pictures / 2 + neighbours / 4).swapaxes(1, 2)
    return pictures


def _spread(part: Pictures) -> Pictures:
    return _mean(part * part) ** 0.5


def _mean(pictures: Pictures) -> Pictures:
    return pictures.mean(_AXES, keepdims=True)
