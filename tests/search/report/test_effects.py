"""Simulated searches, whose true effects are known."""

import dataclasses
import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest

from search.report.effects import NOT_ENOUGH, effects_of
from search.report.noise import lead_of
from search.space.space import Space
from search.study.records import Record
from tests.helpers import TINY
from workers.sharing.plans import Inherits

WORTH = {"plain": 0, "better": 0.03, "worse": -0.02}
WIDTHS = (8, 32, 128)


@pytest.fixture(scope="module")
def space():
    return Space.load({"data": "digits", "model": TINY, "train": {"epochs": 2}})


def worth_of_rate(rate):
    return -0.01 * math.log(float(rate) / 0.03) ** 2


def search(space, seed, trials, adapts=False, stops=False):
    """Costs follow the keys. `bigger` and the width only buy theirs, and `idle` does nothing."""
    rng, records, example = random.Random(seed), [], space.candidate_at({})
    for number in range(trials):
        keys = {
            "block": rng.choice(list(WORTH)),
            "rate": round(10 ** rng.uniform(-2.5, -0.5), 4),
            "bigger": rng.random() < 0.5,
            "idle": rng.choice("ab"),
            "model.widths": rng.choice(WIDTHS),
        }
        if adapts and number > 15:
            best = max(records, key=lambda each: each.score).candidate.searched
            keys |= {k: x for k, x in best.items() if rng.random() < 0.5}
        size = 6 + math.log(keys["model.widths"]) + keys["bigger"] + 0.006 * (keys["idle"] == "a")
        truth = 0.6 + 0.02 * size + WORTH[keys["block"]] + worth_of_rate(keys["rate"])
        final = truth + rng.gauss(0, 0.02)
        scores = [0.8 * final + rng.gauss(0, 0.01), final]
        if (
            is_stopped := stops
            and number > 8
            and scores[0] < np.median([x.readings[0][1] for x in records])
        ):
            scores.pop()
        costs = dataclasses.replace(example.costs, params=math.exp(size), flops=9 * math.exp(size))
        candidate = dataclasses.replace(example, costs=costs, searched=keys)
        history = tuple({"epoch": n, "val_accuracy": x} for n, x in enumerate(scores, start=1))
        records.append(
            Record(number, candidate, 0, {}, "stopped" if is_stopped else "complete", history)
        )
    return records


@pytest.mark.parametrize(
    ("trials", "options"), [(30, {}), (80, {"adapts": True}), (80, {"adapts": True, "stops": True})]
)
def test_intervals_cover_the_truth_and_an_idle_key_is_rarely_called_out(space, trials, options):
    worths = {
        "block": WORTH.get,
        "rate": worth_of_rate,
        "bigger": lambda value: 0.02 * (value == "true"),
        "model.widths": lambda value: 0.02 * math.log(int(value)),
        "idle": lambda _: 0,
    }
    covered, traded, verdicts, strong = [], [], Counter(), []
    for seed in range(100):
        for each in effects_of(search(space, seed, trials, **options), space.goals):
            if each.size is None:
                continue
            truth = worths[each.key](each.end) - worths[each.key](each.start)
            verdicts[each.key] += each.is_clear
            covered.append(each.low <= truth <= each.high)
            assert (each.verdict == "within the noise") == (each.low <= 0 <= each.high)
            if abs(truth) > 5 * (each.high - each.low) / 4:  # five standard errors
                strong.append(each.is_clear)
            if each.key == "bigger" and each.at_equal_cost is not None:
                traded.append(abs(each.at_equal_cost) <= each.at_equal_cost_margin)
    print(np.mean(covered), np.mean(traded), np.mean(strong), len(strong), verdicts)
    assert len(covered) > 450 and 0.92 < np.mean(covered) < 0.99
    assert len(traded) > 80 and np.mean(traded) > 0.9
    assert len(strong) > 20 and np.mean(strong) >= 0.95
    assert verdicts["idle"] <= 4 < 50 < verdicts["block"]


def grid(space, seed, drop):
    """Three degrees, three Φ and three seeds. Without Φ, a network is a little smaller."""
    rng, example, records = random.Random(seed), space.candidate_at({}), []
    for degree, phi, _ in itertools.product((2, 3, 4), ("batch", "ibn", "none"), range(3)):
        params = 1000 * degree * (0.994 if phi == "none" else 1)
        costs = dataclasses.replace(example.costs, params=params, flops=900 * degree)
        keys = {"model.block_degree": degree, "model.phi": phi}
        score = rng.gauss(0.6 + 0.01 * degree - drop * (phi == "none"), 0.03)
        candidate = dataclasses.replace(example, costs=costs, searched=keys)
        records.append(
            Record(
                len(records), candidate, 0, {}, "complete", ({"epoch": 1, "val_accuracy": score},)
            )
        )
    return records


def without_phi(records, space):
    return next(each for each in effects_of(records, space.goals) if each.end == "none")


def test_on_a_balanced_grid_it_is_least_squares(space):
    from scipy.stats import t

    scores = np.array([each.score for each in grid(space, 0, 0.15)]).reshape(3, 3, 3)
    by_degree, by_phi = (scores.mean(axes, keepdims=True) for axes in ((1, 2), (0, 2)))
    variance = ((scores - by_degree - by_phi + scores.mean()) ** 2).sum() / 22
    size, margin = np.diff(by_phi.ravel()[::2])[0], t.ppf(0.975, 22) * math.sqrt(2 * variance / 9)
    found = without_phi(grid(space, 0, 0.15), space)
    assert (found.low, found.high) == pytest.approx((size - margin, size + margin))
    assert (found.verdict, found.at_equal_cost) == ("worse", None)


def test_an_effect_of_five_sigma_is_called_out(space):
    sigma = 0.03 * math.sqrt(2 / 9)
    verdicts = [without_phi(grid(space, seed, 5 * sigma), space).verdict for seed in range(300)]
    assert verdicts.count("worse") >= 0.95 * 300


def test_a_verdict_has_the_effects_direction(space):
    blocks = [x for x in effects_of(search(space, 0, 300), space.goals) if x.key == "block"]
    assert [x.verdict for x in blocks] == [
        "better" if WORTH[x.end] > WORTH[x.start] else "worse" for x in blocks
    ]
    assert len(blocks) == 2


def test_a_few_trials_are_not_enough(space):
    assert {each.verdict for each in effects_of(search(space, 0, 8), space.goals)} == {NOT_ENOUGH}


def test_a_lead_over_seeds_is_judged_by_welch():
    from scipy.stats import ttest_ind

    ours, theirs = [0.254, 0.18, 0.181], [0.17, 0.16, 0.19, 0.15]
    low, high = ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert lead_of(ours, theirs, 10**6) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert lead_of([0.81], [0.8], 500).is_noise and not lead_of([0.81], [0.8], 50_000).is_noise


def test_readings_of_one_shared_training_are_no_evidence_on_its_kind(space):
    def inherited(record):
        candidate = dataclasses.replace(record.candidate, part=Inherits(0, epochs=0))
        return dataclasses.replace(record, candidate=candidate)

    found = effects_of(list(map(inherited, grid(space, 0, 0.15))), space.goals)
    assert {each.key for each in found} == {"model.block_degree"}
