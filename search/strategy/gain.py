"""Expected hypervolume gain, where costs are known and only accuracy is uncertain."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from search.strategy.encoding import Matrix

_BUDGETS = 512
_REFERENCE = 1.2  # past the dearest, since the most accurate model matters at any cost
_SLOPE = 0.5
_PRIMES = (2, 3, 5, 7, 11, 13)  # one for each cost there is


class Hypervolume:
    """The hypervolume is the best accuracy within a budget, averaged over all budgets.

    Costs run from 0, the cheapest in the space, to 1, the dearest.
    """

    def __init__(self, costs: int) -> None:
        # Multiples of irrational steps fill a cube evenly, and scipy.stats is slow to import.
        steps = np.sqrt(_PRIMES[:costs]) if costs > 1 else np.full(costs, 1 / _BUDGETS)
        self._budgets = _REFERENCE * (np.outer(np.arange(_BUDGETS) + 0.5, steps) % 1)

    def best_within_budgets(self, costs: Matrix, scores: Matrix, floor: float) -> Matrix:
        affordable = np.where(self._fits(costs), scores[:, None], floor)
        return np.asarray(affordable.max(axis=0, initial=floor))

    def holders(self, costs: Matrix, scores: Matrix, floor: float) -> list[int]:
        """The points that are the best within some budget."""
        affordable = np.where(self._fits(costs), scores[:, None], floor)
        rows = np.vstack([np.full(len(self._budgets), floor), affordable]).argmax(axis=0)
        return [row - 1 for row in np.unique(rows) if row]

    def expected_gain(self, costs: Matrix, mean: Matrix, spread: Matrix, best: Matrix) -> Matrix:
        """`mean` may have a row for each of several cases."""
        # A front has few distinct levels, so the integral over budgets is a short sum.
        levels, level_of = np.unique(best, return_inverse=True)
        shares = (
            self._fits(costs).astype(np.float32) @ np.eye(len(levels), dtype=np.float32)[level_of]
        )
        lead = (mean[..., None] - levels) / spread[:, None]
        density = np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)
        improvement = spread[:, None] * (lead * ndtr(lead) + density)
        # Scores are minus log errors. A slope of 1 would count their gain in accuracy.
        return np.asarray((shares * improvement) @ np.exp(-_SLOPE * levels) / len(best))

    def _fits(self, costs: Matrix) -> NDArray[np.bool_]:
        fits = np.ones((len(costs), len(self._budgets)), dtype=bool)
        for cost, budget in zip(costs.T, self._budgets.T, strict=True):
            fits &= cost[:, None] <= budget
        return fits
