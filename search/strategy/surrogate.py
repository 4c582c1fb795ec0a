"""A Gaussian process over trials' readings, which predicts their score at full length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from search.strategy.encoding import Matrix
from search.strategy.kernel import Kernel, Sites

_PRIOR_SPREAD = 1.5  # of the log of everything that the kernel learns
_GROWTH, _STEPS = 1.15, 8  # it learns for a few steps whenever the evidence has grown that much
_SCALE_WEIGHT = 3.5  # how many readings the prior on the overall scale is worth
_SURPRISE = 1.5  # a poor result this many variances below its prediction is partly an accident
_ROUNDS = 2
_BELIEF_NOISE = 0.03


class Forecast(NamedTuple):
    mean: Matrix
    resolved: Matrix  # the part of its spread that the next reading takes away
    remaining: Matrix


class Surrogate:
    _weights: Matrix
    _amplitude: float

    def __init__(self, column_keys: NDArray[np.int64]) -> None:
        self._kernel = self._prior = Kernel(column_keys)
        self._learned_from = 0

    def fit(self, sites: Sites, scores: Matrix, doubted: NDArray[np.bool_]) -> None:
        """A `doubted` trial far below its prediction says little about others, and stays low."""
        self._sites, self._centre, self._scale = sites, scores.mean(), scores.std() or 1.0
        self._y, covariance = (scores - self._centre) / self._scale, self._kernel(sites, sites)
        self._unlucky = np.unique(sites.trial[doubted])
        self._accidents, members = np.zeros(len(self._unlucky)), self._members(sites)
        for _ in range(_ROUNDS):
            self._solve(covariance)
            variance = 1 / (self._inverse @ members * members).sum(axis=0)  # given the other trials
            miss = np.minimum(self._weights @ members * variance, 0)
            excess = miss**2 / _SURPRISE / self._amplitude - variance
            self._accidents = np.maximum(self._accidents + excess, 0)
        # A long search has no more readings in the model, but they are of later trials.
        if (evidence := max(len(scores), sites.trial.max())) > _GROWTH * self._learned_from:
            from scipy.optimize import minimize  # the first trial need not wait for this

            limits = {"maxfun": _STEPS, "maxiter": _STEPS}
            best = minimize(self._misfit, self._kernel.logs, (), "L-BFGS-B", True, options=limits)
            self._kernel, self._learned_from = Kernel(self._prior.column_keys, best.x), evidence
            covariance = self._kernel(sites, sites)
        self._solve(covariance)

    def believe(self, sites: Sites) -> None:
        """Suppose that these end as predicted, which sends the next trial somewhere else."""
        across, among = self._kernel(sites, self._sites), self._kernel(sites, sites)
        among += _BELIEF_NOISE * np.eye(len(among))
        self._inverse, _ = _inverted(np.block([[self._covariance, across.T], [across, among]]))
        self._weights = np.append(self._weights, np.zeros(len(among)))
        self._sites = Sites._make(map(np.concatenate, zip(self._sites, sites, strict=True)))

    def mean(self, sites: Sites) -> Matrix:
        across = self._across(sites)
        return np.asarray(self._centre + self._scale * across @ self._weights)

    def forecast(self, following: Sites) -> Forecast:
        """For networks whose next reading is at these sites."""
        final = following.at(1)
        of_final, of_following = self._across(final), self._across(following)

        def covariance(a: Sites, of_a: Matrix, b: Sites, of_b: Matrix) -> Matrix:
            explained = ((of_a @ self._inverse) * of_b).sum(axis=1)
            own = self._kernel(a, b, paired=True) + self._members(a) @ self._accidents
            return np.asarray(own - explained)

        whole = np.maximum(covariance(final, of_final, final, of_final), 1e-9)
        reading = np.maximum(covariance(following, of_following, following, of_following), 1e-9)
        shared = covariance(final, of_final, following, of_following)
        resolved = np.minimum(shared**2 / reading, 0.999 * whole) * (following.earliness > 0)
        spreads = self._scale * np.sqrt(self._amplitude * np.array([resolved, whole - resolved]))
        return Forecast(self._centre + self._scale * of_final @ self._weights, *spreads)

    def _members(self, sites: Sites) -> Matrix:
        return np.asarray(sites.trial[:, None] == self._unlucky, float)

    def _bad_luck(self, a: Sites, b: Sites) -> Matrix:
        return np.where(a.trial[:, None] == b.trial, self._members(a) @ self._accidents[:, None], 0)

    def _across(self, sites: Sites) -> Matrix:
        return self._kernel(sites, self._sites) + self._bad_luck(sites, self._sites)

    def _solve(self, covariance: Matrix) -> float:
        """Return the log of its determinant."""
        self._covariance = covariance + self._bad_luck(self._sites, self._sites)
        self._covariance += 1e-6 * np.eye(len(covariance))
        self._inverse, log_determinant = _inverted(self._covariance)
        self._weights = self._inverse @ self._y
        squares = float(self._weights @ self._y)
        self._amplitude = (squares + _SCALE_WEIGHT) / (len(self._y) + _SCALE_WEIGHT)
        return log_determinant

    def _misfit(self, logs: Matrix) -> tuple[float, Matrix]:
        """Minus twice the log of the posterior of a kernel, and its gradient."""
        kernel, sites = Kernel(self._prior.column_keys, logs), self._sites
        misfit = self._solve(kernel(sites, sites))
        misfit += (len(self._y) + _SCALE_WEIGHT) * np.log(self._amplitude)
        pull = self._inverse - np.outer(self._weights, self._weights) / self._amplitude
        away = (logs - self._prior.logs) / _PRIOR_SPREAD
        return misfit + away @ away, kernel.gradient(sites, pull) + 2 * away / _PRIOR_SPREAD


def _inverted(covariance: Matrix) -> tuple[Matrix, float]:
    """And the log of its determinant."""
    lower, _ = lapack.dpotrf(covariance, lower=True)
    half, _ = lapack.dpotri(lower, lower=True)
    return half + np.tril(half, -1).T, 2 * np.log(np.diag(lower)).sum()
