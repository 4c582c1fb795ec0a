import numpy as np
import pytest
from scipy.optimize import approx_fprime

from search.strategy.curves import Curve
from search.strategy.kernel import Kernel, Sites
from search.strategy.readings import Readings
from search.strategy.surrogate import Surrogate


def taught(keys, curves):
    """The model, and a site for each curve."""
    zeros = np.zeros(len(keys))
    sites = Sites(
        np.array(keys)[:, None], np.zeros((len(keys), 0)), zeros, np.arange(len(keys)), zeros
    )
    Readings(curves, sites.trend).teach(surrogate := Surrogate(np.zeros(1, int)), sites)
    return surrogate, sites


def curve(*accuracies):
    state = "complete" if len(accuracies) == 3 else "paused"
    return Curve((), state, (0.25, 0.5, 1)[: len(accuracies)], accuracies)


def test_a_slow_starter_is_expected_to_overtake_if_its_like_have():
    slow, quick = curve(0.4, 0.7, 0.9), curve(0.7, 0.75, 0.8)
    curves = [slow, slow, quick, quick, curve(0.4), curve(0.7)]
    surrogate, sites = taught([0.5, 0.45, -0.5, -0.45, 0.4, -0.4], curves)
    late, early = surrogate.mean(sites.take([4, 5]))
    assert late > early + 0.2


def test_the_further_a_trial_has_come_the_surer_is_its_end():
    curves = [curve(0.5, 0.6, 0.7), curve(0.6, 0.7, 0.75), curve(0.55), curve(0.55, 0.65)]
    surrogate, sites = taught([-0.5, 0.5, 0.1, -0.1], curves)
    forecast = surrogate.forecast(sites.take([2, 3, 0]).at(np.array([0.5, 1, 1])))
    after_one, after_two, finished = np.hypot(forecast.resolved, forecast.remaining)
    assert after_one > after_two > 20 * finished
    assert forecast.resolved[0] > 0


def test_one_dead_network_does_not_condemn_its_neighbours():
    keys = np.linspace(-0.5, 0.5, 11).tolist()
    curves = [Curve((), "complete", (1,), (0.1 if n == 9 else 0.8 + 0.01 * n,)) for n in range(11)]
    surrogate, sites = taught(keys, curves)
    beside = sites.take([9])._replace(trial=np.array([-1]))
    assert surrogate.mean(beside)[0] == pytest.approx(curves[8].scores[0], abs=0.1)


def test_which_key_makes_a_slow_start_is_learned_and_carried_to_unlike_networks():
    """No finished network is near the two that are asked about."""
    keys = [*np.linspace(-0.15, 0.15, 12), 0.5, -0.5]
    curves = [curve(0.6 - key, 0.7 - key / 2, 0.8) for key in keys[:12]]
    surrogate, sites = taught(keys, [*curves, curve(0.1), curve(0.85)])
    slow, quick = surrogate.mean(sites.take([12, 13]))
    assert quick - slow < 0.25 * (curve(0.85).scores[0] - curve(0.1).scores[0])


def test_the_kernels_gradient_is_that_of_its_values():
    random, columns = np.random.default_rng(0), np.array([0, 1, 1, 2])
    parts = random.normal(size=(6, 4)) / 2, random.random((6, 1)), random.normal(size=6)
    sites = (
        Sites(*parts, np.arange(6), np.zeros(6)).take([*range(6)] * 2).at(np.repeat([1, 0.3], 6))
    )
    pull = (noise := random.normal(size=(12, 12))) + noise.T
    logs = Kernel(columns).logs
    expected = approx_fprime(logs, lambda x: (Kernel(columns, x)(sites, sites) * pull).sum())
    assert Kernel(columns).gradient(sites, pull) == pytest.approx(expected, abs=1e-4)
