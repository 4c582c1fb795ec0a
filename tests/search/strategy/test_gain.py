import math

import moocore
import numpy as np
import pytest

from search.strategy.curves import score
from search.strategy.gain import Hypervolume


def test_expected_gain_of_a_certain_point_is_its_hypervolume_contribution():
    costs, accuracies = np.array([[0.2, 0.6], [0.7, 0.3], [0.4, 0.1]]), [0.9, 0.901, 0.902]
    scores, volume = np.array([score(each) for each in accuracies]), Hypervolume(2)
    best = volume.best_within_budgets(costs[:2], scores[:2], score(0.899))
    [gain] = volume.expected_gain(costs[2:], scores[2:], np.array([1e-9]), best)
    points, corner = np.c_[costs, np.negative(accuracies)], [1.2, 1.2, -0.899]
    exact = moocore.hypervolume(points, corner) - moocore.hypervolume(points[:2], corner)
    # It counts the root of the error, which here is about 0.1.
    assert gain == pytest.approx(exact / 1.2**2 / math.sqrt(0.105), rel=0.05)
