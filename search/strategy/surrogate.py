"""A Gaussian process over encoded points, on scikit-learn."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel

from search.strategy.encoding import Matrix

# Log-normal priors, as (median, width). With tens of trials, they decide more than the data.
_VARIANCE = (0.3, 1.0)
_LINEAR_VARIANCE = (1.0, 0.7)  # over all keys together
_NOISE = (0.02, 1.0)
_LENGTH = (0.7, 0.4)  # times the root of the number of keys
_COST_LENGTH = (0.7, 0.5)
_TREND_VARIANCE = (1.0, 0.7)
_TREND_LENGTH = (0.5, 0.3)
_IGNORED = (1e3, 0.1)  # a length so long that the trend does not see the keys

_TUNING_ROWS = 100  # tuning takes rows² × columns; prediction uses all the rows
_TUNING_STEPS = 12
_GROWTH_BETWEEN_TUNINGS = 1.1


class Surrogate:
    """A trend in the costs, a linear effect of each key, and a smooth rest."""

    def __init__(self, column_keys: NDArray[np.int64], costs: int) -> None:
        keys = len(set(column_keys.tolist()))
        lengths = [(_LENGTH[0] * math.sqrt(keys), _LENGTH[1])] * keys + [_COST_LENGTH] * costs
        linear = (_LINEAR_VARIANCE[0] / (keys + costs), _LINEAR_VARIANCE[1])
        trend = [_TREND_VARIANCE, _IGNORED, _TREND_LENGTH]
        medians, self._widths = np.array([_VARIANCE, *lengths, *trend, linear, _NOISE]).T
        self._prior = self._logs = np.log(medians)
        # scikit-learn has a parameter for each column; this says which of ours each one shares.
        columns = [*(column_keys + 1), *range(keys + 1, keys + costs + 1)]
        at = 1 + len(lengths)
        trend_columns = [at + 1] * len(column_keys) + [at + 2] * costs
        self._sharing = np.array([0, *columns, at, *trend_columns, at + 3, at + 4])
        ones = np.ones(len(columns))
        self._kernel = (
            ConstantKernel() * Matern(ones, nu=2.5)
            + ConstantKernel() * RBF(ones)
            + ConstantKernel() * DotProduct(1.0, "fixed")
            + WhiteKernel()
        )
        self._tuned_at = 0

    def tune(self, x: Matrix, y: Matrix, spread: Matrix, trials: int) -> None:
        """Refit the kernel, if the number of trials has grown enough to matter."""
        if trials < self._tuned_at * _GROWTH_BETWEEN_TUNINGS:
            return
        self._tuned_at = trials
        rows = np.unique(np.linspace(0, len(y) - 1, _TUNING_ROWS).astype(int))
        self.fit(x[rows], y[rows], spread[rows], self._most_probable)

    def fit(self, x: Matrix, y: Matrix, spread: Matrix, optimizer: Any = None) -> None:
        self._centre, self._scale = y.mean(), y.std() or 1.0
        self._process = GaussianProcessRegressor(
            self._kernel.clone_with_theta(self._logs[self._sharing]),
            alpha=(spread / self._scale) ** 2 + 1e-8,
            optimizer=optimizer,
            copy_X_train=False,
        )
        with warnings.catch_warnings(action="ignore"):
            self._process.fit(x - 0.5, (y - self._centre) / self._scale)

    def predict(self, x: Matrix) -> tuple[Matrix, Matrix]:
        """Mean and spread of what training would give, its noise included."""
        mean, spread = self._process.predict(x - 0.5, return_std=True)
        return self._centre + self._scale * mean, self._scale * spread

    def _most_probable(
        self, misfit: Callable[[Matrix], tuple[float, Matrix]], start: Matrix, bounds: Any
    ) -> tuple[Matrix, float]:
        def penalised(logs: Matrix) -> tuple[float, Matrix]:
            value, gradient = misfit(logs[self._sharing])
            strain = (logs - self._prior) / self._widths
            shared = np.bincount(self._sharing, gradient, len(logs))
            return value + strain @ strain / 2, shared + strain / self._widths

        limits = np.c_[self._prior - 5, self._prior + 5]
        options = {"maxfun": _TUNING_STEPS, "maxiter": _TUNING_STEPS}
        best = minimize(penalised, self._logs, jac=True, bounds=limits, options=options)
        self._logs = best.x
        return best.x[self._sharing], best.fun
