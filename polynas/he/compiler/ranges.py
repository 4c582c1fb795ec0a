"""Rescales every step so that its values are near 1, where CKKS's fixed point is most exact."""

from collections.abc import Mapping

import numpy as np
import scipy.linalg

from polynas.he.compiler.circuit import Linear, Product, Step, Term
from polynas.he.compiler.maps import Floats, Scale, compose

_NEGLIGIBLE = 1e-3  # of the median size. Such a step should not drag its neighbours' units down.
_WEIGHT_OF_OUTPUT = 30
_UNLIKE = 100  # times. In one unit, noise would drown features that are so much smaller.


def normalise(steps: list[Step], sizes: Mapping[Step, float]) -> dict[Step, float]:
    """Make each step hold its value in a unit near `sizes`, and return those units."""
    units = _units(steps, sizes)
    for step in steps:
        if isinstance(step, Linear):
            step.bias = step.bias / units[step]
            step.terms = [
                Term(source, compose(Scale(np.array([units[source] / units[step]])), linear))
                if source.depth < step.depth
                else Term(source, linear)
                for source, linear in step.terms
            ]
    return units


def normalise_features(steps: list[Step], unit: float, examples: Floats) -> tuple[float, ...]:
    """Give each feature of an input vector its own unit in place of `unit`, if they need that."""
    first, peaks = steps[0], np.abs(examples).max(axis=0).ravel()
    readers = [each for each in steps if first in each.sources]
    weighing = [each for each in readers if isinstance(each, Linear) and each.depth > first.depth]
    peaks = np.where(peaks > 0, peaks, peaks.max())
    if first.shape[1:] != (1, 1) or weighing != readers or peaks.max() <= _UNLIKE * peaks.min():
        return ()
    for step in weighing:
        step.terms = [
            Term(source, compose(linear, Scale(peaks / unit)) if source is first else linear)
            for source, linear in step.terms
        ]
    return tuple(peaks.tolist())


def _units(steps: list[Step], sizes: Mapping[Step, float]) -> dict[Step, float]:
    """Least squares on logarithms. Only a plaintext can change a unit, which ties the others."""
    pick = dict(zip(steps, np.eye(len(steps)), strict=True))
    ties = [np.zeros(len(steps))]
    for step in steps:
        if isinstance(step, Product):
            ties.append(sum(pick[factor] for factor in step.sources) - pick[step])
        elif isinstance(step, Linear):
            ties += [pick[source] - pick[step] for source in step.carried]
    freedom = scipy.linalg.null_space(np.array(ties))
    wanted = np.array([sizes[step] for step in steps])
    floor = _NEGLIGIBLE * np.median(wanted[wanted > 0]) if wanted.any() else 1
    weights = np.ones(len(steps))
    weights[-1] = _WEIGHT_OF_OUTPUT
    targets = np.log(np.maximum(wanted, floor))
    solution, *_ = np.linalg.lstsq(weights[:, None] * freedom, weights * targets)
    return dict(zip(steps, np.exp(freedom @ solution).tolist(), strict=True))
