import pytest

from search.strategy.curves import Curve
from search.strategy.stopping import should_stop


def curve(cost, *accuracies, epochs=10):
    progress = tuple(n / epochs for n in range(1, len(accuracies) + 1))
    return Curve((cost,), "complete" if progress[-1] == 1 else "running", progress, accuracies)


STEADY = (0.7, 0.8, 0.84, 0.86, 0.87, 0.88, 0.89, 0.9, 0.9, 0.9)
FINISHED = [curve(5, *STEADY)] * 3


@pytest.mark.parametrize(
    ("trial", "stops"),
    [
        (curve(6, 0.5, 0.52, 0.53), True),
        (curve(5, 0.5, 0.52, 0.53), True),
        (curve(4, 0.5, 0.52, 0.53), False),
        (curve(6, 0.1), False),
        (curve(6, 0.7, 0.8, 0.838), False),
        (curve(6, 0.1, 0.4, 0.76), False),
        (curve(6, 0.76, 0.76, 0.76), True),
        (curve(6, *[0.5] * 9), False),
    ],
    ids=["dearer", "as dear", "cheaper", "too early", "noise", "slow start", "flat", "nearly done"],
)
def test_stopping(trial, stops):
    assert should_stop(trial, FINISHED) == stops


def test_stopping_needs_finished_trials_and_early_accuracy_that_has_meant_something():
    trial = curve(6, 0.6, 0.6, 0.6)
    assert should_stop(trial, FINISHED)
    assert not should_stop(trial, FINISHED[:2])
    late_bloomers = [curve(5, *[0.1] * 5, *STEADY[5:]), curve(5, *[0.62] * 10)]
    assert not should_stop(trial, FINISHED + late_bloomers)


def test_noisy_validation_earns_a_trial_more_room():
    trial, jumpy = curve(6, 0.74, 0.75, 0.76), curve(9, 0.8, 0.6, 0.8)
    assert should_stop(trial, FINISHED)
    assert not should_stop(trial, [*FINISHED, jumpy])
