"""Expected hypervolume gain, where costs are known and only accuracy is uncertain."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from scipy.stats import qmc

from search.strategy.encoding import Matrix

_BUDGETS = 1024
_REFERENCE = 1.4  # well past the dearest, since the most accurate model matters at any cost


class Hypervolume:
    """The hypervolume is the best accuracy within a budget, averaged over all budgets.

    Costs run from 0, the cheapest in the space, to 1, the dearest.
    """

    def __init__(self, costs: int) -> None:
        grid = qmc.Halton(costs, scramble=False).random(_BUDGETS) if costs else np.empty((1, 0))
        self._budgets = _REFERENCE * grid

    def best_within_budgets(self, costs: Matrix, scores: Matrix, floor: float) -> Matrix:
        affordable = np.where(self._fits(costs), scores[:, None], floor)
        return np.asarray(affordable.max(axis=0, initial=floor))

    def expected_gain(self, costs: Matrix, mean: Matrix, spread: Matrix, best: Matrix) -> Matrix:
        # A front has few distinct levels, so the integral over budgets is a short sum.
        levels, level_of = np.unique(best, return_inverse=True)
        shares = (
            self._fits(costs).astype(np.float32) @ np.eye(len(levels), dtype=np.float32)[level_of]
        )
        lead = (mean[:, None] - levels) / spread[:, None]
        density = np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)
        improvement = spread[:, None] * (lead * ndtr(lead) + density)
        # Scores are minus log errors, and this slope turns their gain back into accuracy.
        return np.asarray((shares * improvement) @ np.exp(-levels) / len(best))

    def _fits(self, costs: Matrix) -> NDArray[np.bool_]:
        fits = np.ones((len(costs), len(self._budgets)), dtype=bool)
        for cost, budget in zip(costs.T, self._budgets.T, strict=True):
            fits &= cost[:, None] <= budget
        return fits
