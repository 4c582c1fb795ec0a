"""Runs a plan in the clear, with as much noise as CKKS adds to each step."""

import math

import numpy as np

from polynas.he.compiler.circuit import Step, evaluate
from polynas.he.compiler.maps import Floats
from polynas.he.compiler.parameters import Parameters
from polynas.he.compiler.plan import Plan

_ROUNDING = 1 / 12  # the variance of an error of up to a half
_SECRET, _FRESH = 2 / 3, 3.2**2  # the variances of a secret's coefficient, and of a key's error
_ROTATIONS_IN_A_ROW = 3  # that a value goes through before the next layer, about


def noisy_outputs(plan: Plan, parameters: Parameters, inputs: Floats) -> Floats:
    """A row for each input. Both are in their units, in which every step's values are near 1."""
    degree, primes = parameters.ring_degree, [2**bits for bits in parameters.prime_bits]
    scales, rng = parameters.scales(primes), np.random.default_rng(0)

    def deviation(step: Step) -> float:
        count = plan.primes_before(step) - 1
        rescaling = degree * _SECRET * _ROUNDING
        digits = degree * _FRESH * _ROUNDING * sum((x / primes[-1]) ** 2 for x in primes[:count])
        rotations = 0 if step is plan.steps[-1] else _ROTATIONS_IN_A_ROW
        variance = (rescaling + rotations * (rescaling + digits)) / scales[count] ** 2
        if schedule := plan.schedules.get(step):
            weight_scale = scales[count] * primes[count] / scales[count + 1]
            terms = len(schedule.plaintexts) / len(schedule.giant_trees) * 2 ** len(schedule.folds)
            variance += terms * (8 if schedule.partners else 1) * _ROUNDING / weight_scale**2
        return math.sqrt(variance * degree / 2)  # from a coefficient to a slot

    deviations = {step: deviation(step) for step in plan.steps}

    def noise(step: Step) -> Floats:
        return rng.normal(0, deviations[step], step.shape)

    return np.array([evaluate(plan.steps, x, noise)[plan.steps[-1]].ravel() for x in inputs])
