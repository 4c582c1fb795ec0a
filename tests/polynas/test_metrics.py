import numpy as np
import pytest
import torch
from sklearn import metrics

from polynas.inference import answers_from
from polynas.metrics import QUALITIES, Guess, qualities_of


def answers(counts, skill, seed):
    truth = np.repeat(np.arange(len(counts)), counts)
    logits = np.random.default_rng(seed).normal(size=(len(truth), len(counts))).round(1)
    logits = torch.tensor(logits + skill * np.eye(len(counts))[truth])
    return answers_from(logits.split(64), truth, len(counts), torch.device("cpu"), None)


@pytest.mark.parametrize("counts", [(400, 100, 25), (30, 3), (5,) * 12])
def test_the_metrics_are_scikit_learns(counts):
    found = answers(counts, 1, 0)
    pair, one_hot = (found.truth, found.predicted), np.eye(len(counts))[found.truth]
    assert qualities_of(found, "val") == pytest.approx(
        {
            "val_accuracy": metrics.accuracy_score(*pair),
            "val_balanced_accuracy": metrics.balanced_accuracy_score(*pair),
            "val_f1": metrics.f1_score(*pair, average="macro"),
            "val_auc": metrics.roc_auc_score(one_hot, found.scores),
        }
    )


def test_an_overflow_is_wrong_by_every_metric():
    found = answers_from(
        [torch.full((4, 2), torch.inf)], np.array([0, 0, 1, 1]), 2, torch.device("cpu"), None
    )
    assert set(qualities_of(found, "val").values()) == {0}


@pytest.mark.parametrize("counts", [(40, 10, 2), (100, 100), (20,) * 10])
def test_intervals_cover_the_truth(counts):
    truth = answers([500 * each for each in counts], 1.5, 0)
    tries = [answers(counts, 1.5, seed) for seed in range(1, 151)]
    for quality in QUALITIES.values():
        lows, highs = np.array(list(map(quality.interval, tries))).T
        assert np.mean((lows <= (value := quality.of(truth))) & (value <= highs)) > 0.92
        assert np.mean(highs - lows) < (0.25 if min(counts) > 2 else 0.5)


def test_what_guessing_scores():
    scores = [Guess.on([40, 10, 0, 2], name).score for name in QUALITIES]
    assert scores == pytest.approx([40 / 52, 1 / 3, 2 * 40 / 92 / 3, 0.5])
    guess = Guess.on([40, 10, 2], "accuracy")
    assert not guess.is_beaten_by(42 / 52) and guess.is_beaten_by(47 / 52)
