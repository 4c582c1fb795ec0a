import itertools
import math
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

from benchmarks.replay import Table
from benchmarks.search_quality import METHODS, search
from search.space.dimensions import parse_section
from search.space.distributions import distributions_of
from search.strategy.cost_cache import Appraisal
from search.strategy.curves import Budget, Curve
from search.strategy.sampler import CostAwareSampler


class Toy:
    """Accuracy grows with `size`, the cost. `knob` is for each test to give a meaning."""

    template = parse_section(
        "model", {"size": {"min": 0.0, "max": 1.0}, "knob": {"values": ["a", "b", "c"]}}
    )

    def __init__(self, limit=2):
        def appraise(point):
            size = point["model.size"]
            return Appraisal(tuple(sorted(point.items())), (size,), size - limit)

        self.sampler = CostAwareSampler(self.template, appraise, 0)
        self.study = optuna.create_study(sampler=self.sampler)

    def ask(self, finish=lambda knob: {}):
        self.sampler.choose(Budget())
        trial = self.study.ask(distributions_of(self.template))
        size, knob = trial.params["model.size"], trial.params["model.knob"]
        done = {"state": "complete", "progress": (1,), "accuracies": (0.5 + 0.4 * size**0.5,)}
        curve = Curve((size,), **({} if finish is None else done | finish(knob)))
        self.sampler.observe(trial.number, trial.params, curve)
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


@pytest.mark.parametrize(
    ("size", "accuracy", "is_hopeless"),
    [(0.9, 0.3, True), (0.9, 0.85, False), (0.0, 0.3, False)],
    ids=["behind cheaper ones", "ahead", "the cheapest"],
)
def test_a_trial_is_stopped_only_for_losing_to_those_that_cost_no_more(size, accuracy, is_hopeless):
    sampler = Toy().sampler
    for number, own in enumerate((0.2, 0.4, 0.6)):
        finished = Curve((own,), "complete", (0.2, 1), (0.6 + own / 10, 0.8 + own / 10))
        sampler.observe(number, {"model.size": own, "model.knob": "a"}, finished)
    running = Curve((size,), "running", (0.2,), (accuracy,))
    sampler.observe(3, {"model.size": size, "model.knob": "a"}, running)
    assert sampler.is_hopeless(3) == is_hopeless


def after_ten_finishers(*paused):
    sampler = Toy().sampler
    done = [("a", 0.8, 1)] * 10
    for number, (knob, accuracy, seconds) in enumerate([*done, *paused]):
        curve = Curve((number / 20,), "complete", (0.2, 1), (0.7, accuracy), 1, 1, (0.2,))
        if number >= len(done):
            curve = Curve(curve.costs, "paused", (0.2,), (accuracy,), 0.2, seconds, (0.2,))
        sampler.observe(number, {"model.size": number / 20, "model.knob": knob}, curve)
    return sampler


@pytest.mark.parametrize(("seconds", "audits"), [(1, 1), (500, 0)])
def test_a_poor_start_of_an_unknown_kind_is_audited_if_there_is_time(seconds, audits):
    sampler = after_ten_finishers(("c", 0.3, seconds))
    assert [sampler.choose(Budget(60)) for _ in range(4)].count(10) == audits


def test_a_promoted_trial_takes_no_place_among_the_paused():
    (sampler := after_ten_finishers(("b", 0.7, 1), ("c", 0.3, 1))).choose(Budget())
    assert (sampler.surplus(1, None), sampler.surplus(1, 10)) == ([11], [])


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
