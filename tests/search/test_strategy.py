import itertools
import math
from pathlib import Path

import moocore
import numpy as np
import optuna
import pandas as pd
import pytest

from benchmarks.replay import Table
from benchmarks.search_quality import METHODS, search
from search.space.dimensions import parse_section
from search.space.distributions import distributions_of
from search.strategy.catalogue import Appraisal
from search.strategy.curves import Curve, score
from search.strategy.gain import Hypervolume
from search.strategy.sampler import CURVE, CostAwareSampler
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


def test_expected_gain_of_a_certain_point_is_its_hypervolume_contribution():
    costs, accuracies = np.array([[0.2, 0.6], [0.7, 0.3], [0.4, 0.1]]), [0.9, 0.901, 0.902]
    scores, volume = np.array([score(each) for each in accuracies]), Hypervolume(2)
    best = volume.best_within_budgets(costs[:2], scores[:2], score(0.899))
    [gain] = volume.expected_gain(costs[2:], scores[2:], np.array([1e-9]), best)
    points, corner = np.c_[costs, np.negative(accuracies)], [1.4, 1.4, -0.899]
    exact = moocore.hypervolume(points, corner) - moocore.hypervolume(points[:2], corner)
    assert gain == pytest.approx(exact / 1.4**2, rel=0.05)


class Toy:
    """Accuracy grows with `size`, the cost. `knob` is for each test to give a meaning."""

    template = parse_section(
        "model", {"size": {"min": 0.0, "max": 1.0}, "knob": {"values": ["a", "b", "c"]}}
    )

    def __init__(self, limit=2):
        def appraise(point):
            size = point["model.size"]
            return Appraisal(tuple(sorted(point.items())), (size,), size - limit)

        self.study = optuna.create_study(sampler=CostAwareSampler(self.template, appraise, 0))

    def ask(self, finish=lambda knob: {}):
        trial = self.study.ask(distributions_of(self.template))
        size, knob = trial.params["model.size"], trial.params["model.knob"]
        done = {"state": "complete", "progress": (1,), "accuracies": (0.5 + 0.4 * size**0.5,)}
        trial.set_user_attr(
            CURVE, Curve((size,), **({} if finish is None else done | finish(knob)))
        )
        return size, knob


def test_the_sampler_avoids_what_diverges():
    toy = Toy()
    knobs = [toy.ask(lambda knob: {"state": "broken"} if knob == "a" else {})[1] for _ in range(25)]
    assert 1 <= knobs.count("a") <= 4


def test_of_equally_good_candidates_the_sampler_takes_the_quick_to_train():
    toy = Toy()
    knobs = [
        toy.ask(lambda knob: {"full_seconds": 1 if knob == "c" else 100})[1] for _ in range(20)
    ]
    assert knobs[8:].count("c") >= 9


def test_trials_in_flight_are_spread_out_and_feasible():
    toy = Toy(limit=0.8)
    for _ in range(6):
        toy.ask()
    sizes = [toy.ask(finish=None)[0] for _ in range(6)]
    assert 0.3 < max(sizes) - min(sizes) <= max(sizes) <= 0.8


@pytest.fixture
def table():
    rows = []
    for width, depth, rate, kind in itertools.product(range(1, 7), range(1, 5), range(6), "abc"):
        error = 0.5 / math.sqrt(width * depth) + 0.02 * (rate - 4) ** 2 + 0.1 * (kind != "b")
        accuracies = {f"accuracy.{n}": (1 - error) * n / (n + 0.5) for n in range(1, 9)}
        choices = {"x.width": width, "x.depth": depth, "x.rate": rate, "x.kind": kind}
        rows.append(choices | {"cost.size": width**2 * depth} | accuracies)
    pd.DataFrame(rows).to_csv("table.csv", index=False)
    return Table(Path("table.csv"))


def test_the_defaults_miss_under_half_of_what_random_search_does(table):
    def regret(method):
        return np.mean(
            [table.regrets(search(table, method, seed, 20, 2), 20)[-1] for seed in (0, 1)]
        )

    assert regret("auto") < regret("random") / 2


@pytest.mark.parametrize("method", METHODS)
def test_every_method_replays_with_no_row_started_twice(table, method):
    trace = search(table, method, 0, 6, 3)
    assert len(trace) == len(set(trace)) == 6 * 8
