"""Brings a picture that is unlike the training data back to what a network knows.

A polynomial explodes on more contrast or noise than it has seen. Most pictures pass unchanged.

Pictures are N × rows × columns × channels, from 0 to 1. All that is done to them is spelt alike
for an array and for a tensor, since an encrypted client has no torch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polynas.config.values import Real, Section

Pictures = Any

_AXES = (1, 2, 3)
_ORDINARY = 0.9  # the share of each class that is within the bounds
_LEAST_VARIANCE = 1e-5  # under one level in 255, squared
_SPREAD_OF_NOISE, _LARGEST_DEVIATION = 0.025, 2.5


class Usual(Section):
    """The bounds of the training pictures."""

    darkest: Real
    brightest: Real
    contrast: Real  # a picture's variance
    roughness: Real  # that of its finest detail

    @classmethod
    def among(cls, traits: NDArray[np.float32], labels: NDArray[np.int64]) -> "Usual":
        """Wide enough for every class, since any trait may be what tells one from another."""
        ends = np.unique(labels, return_counts=True)[1].cumsum()
        classes = np.split(traits[np.argsort(labels), 2:], ends[:-1])
        bounds = np.max([np.quantile(each, _ORDINARY, axis=0) for each in classes], axis=0)
        found = (traits[:, 0].min(), traits[:, 1].max(), *bounds.clip(_LEAST_VARIANCE))
        return cls.parse(
            dict(zip(cls.model_fields, np.round(np.array(found, float), 7), strict=True))
        )

    def tamed(self, pictures: Pictures) -> Pictures:
        pictures = pictures.clip(self.darkest, self.brightest)
        pictures = _weakened(pictures, _detail(pictures), self.roughness)
        return _weakened(pictures, _centred(pictures), self.contrast)


def traits_of(pictures: Pictures) -> NDArray[np.float32]:
    """A row for each, with what `Usual` bounds."""
    variances = (_variance(part(pictures)).ravel() for part in (_centred, _detail))
    return np.stack([pictures.min(_AXES), pictures.max(_AXES), *variances], axis=1)


def standardized(pictures: Pictures) -> Pictures:
    """Each by its own mean and standard deviation."""
    centred = _centred(pictures)
    scaled = centred / (_variance(centred) ** 0.5 + _SPREAD_OF_NOISE)
    return scaled.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION)


def _weakened(pictures: Pictures, part: Pictures, bound: float) -> Pictures:
    """The farther `part` is beyond its bound, the farther inside it ends, as in Wiener's filter."""
    return pictures - part * (1 - bound / _variance(part).clip(bound, None))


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


def _variance(part: Pictures) -> Pictures:
    return (part * part).mean(_AXES, keepdims=True)
