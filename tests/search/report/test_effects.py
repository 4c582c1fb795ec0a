"""Simulated searches, whose true effects are known."""

import dataclasses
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

WORTH = {"plain": 0, "better": 0.03, "worse": -0.02}


@pytest.fixture(scope="module")
def space():
    return Space.load({"data": "digits", "model": TINY, "train": {"epochs": 2}})


def worth_of_rate(rate):
    return -0.01 * math.log(float(rate) / 0.03) ** 2


def search(space, seed, trials, adapts=False, stops=False):
    """`bigger` only buys its cost, and `idle` does nothing."""
    rng, records, example = random.Random(seed), [], space.candidate_at({})
    for number in range(trials):
        keys = {
            "block": rng.choice(list(WORTH)),
            "rate": round(10 ** rng.uniform(-2.5, -0.5), 4),
            "bigger": rng.random() < 0.5,
            "idle": rng.choice("ab"),
        }
        if adapts and number > 15:
            best = max(records, key=lambda each: each.score).candidate.searched
            keys |= {k: x for k, x in best.items() if rng.random() < 0.5}
        size = rng.gauss(10, 1) + keys["bigger"]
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
    covered, verdicts = [], Counter()
    for seed in range(100):
        for each in effects_of(search(space, seed, trials, **options), space.goals):
            worth = {"block": WORTH.get, "rate": worth_of_rate}.get(each.key, lambda _: 0)
            verdicts[each.key] += each.verdict in ("better", "worse")
            if each.size is not None:
                covered.append(each.low <= worth(each.end) - worth(each.start) <= each.high)
    print(np.mean(covered), len(covered), verdicts)
    assert len(covered) > 450 and 0.92 < np.mean(covered) < 0.99
    assert max(verdicts["idle"], verdicts["bigger"]) <= 4 < 50 < verdicts["block"]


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
