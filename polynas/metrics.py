"""The table of the metrics that say how good a model's answers are. Each runs from 0 to 1.

They equal scikit-learn's, which tests check. That takes seconds where there are thousands of
classes, and a worker measures them after every epoch.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Interval = tuple[float, float]

NO_ANSWER = -1  # where the input is unlike the training data
MOST_SCORES = 2**26  # samples × classes. Beyond that they are not kept, and there is no AUC.
_TAIL = 0.025
_PARTS = 10


@dataclass(frozen=True)
class Answers:
    classes: int
    truth: Counts
    predicted: Counts
    scores: NDArray[np.float32] | None  # log probabilities, a row for each sample

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        if len(parts) == 1:
            return parts[0]
        scores = [each.scores for each in parts if each.scores is not None]
        return cls(
            parts[0].classes,
            np.concatenate([each.truth for each in parts]),
            np.concatenate([each.predicted for each in parts]),
            np.concatenate(scores) if len(scores) == len(parts) else None,
        )

    def dealt(self, parts: int) -> list["Answers"]:
        """Each class is dealt to the parts in turn."""
        order, scores = np.argsort(self.truth, kind="stable"), self.scores
        return [
            Answers(
                self.classes,
                self.truth[x],
                self.predicted[x],
                None if scores is None else scores[x],
            )
            for x in (order[part::parts] for part in range(parts))
        ]

    @functools.cached_property
    def samples(self) -> Counts:
        """This and the next two are for each class."""
        return np.bincount(self.truth, minlength=self.classes)

    @functools.cached_property
    def hits(self) -> Counts:
        return np.bincount(self.truth[self.truth == self.predicted], minlength=self.classes)

    @functools.cached_property
    def claims(self) -> Counts:
        return np.bincount(self.predicted[self.predicted != NO_ANSWER], minlength=self.classes)

    @functools.cached_property
    def aucs(self) -> dict[int, float]:
        """Of each class against the rest: how often its sample outscores another's."""
        found: dict[int, float] = {}
        for label in np.flatnonzero((self.samples > 0) & (self.samples < len(self.truth))).tolist():
            if self.scores is None:
                break
            is_own = self.truth == label
            # A sample with no answer loses every comparison.
            worst = np.where(is_own, -np.inf, np.inf)
            column = np.where(self.predicted == NO_ANSWER, worst, self.scores[:, label])
            own, rest = np.sort(column[is_own]), column[~is_own]
            beaten_by = 2 * len(own) - own.searchsorted(rest) - own.searchsorted(rest, "right")
            found[label] = float(beaten_by.mean() / (2 * len(own)))
        return found


class Shares(NamedTuple):
    """A metric is the mean of a few shares, each of some number of tries."""

    won: Floats | Counts
    tries: Counts


def _accuracy(answers: Answers) -> Shares:
    return Shares(answers.hits.sum(keepdims=True), answers.samples.sum(keepdims=True))


def _recalls(answers: Answers) -> Shares:
    return Shares(answers.hits[answers.samples > 0], answers.samples[answers.samples > 0])


def _overlaps(answers: Answers) -> Shares:
    involved = answers.samples + answers.claims - answers.hits
    return Shares(answers.hits[involved > 0], involved[involved > 0])


def _aucs(answers: Answers) -> Shares:
    own = answers.samples[list(answers.aucs)]
    tries = np.minimum(own, len(answers.truth) - own)  # van Dantzig's bound on its variance
    return Shares(np.array(list(answers.aucs.values())) * tries, tries)


class Quality(NamedTuple):
    label: str
    shares: Callable[[Answers], Shares]
    from_share: Callable[[Floats], Floats] = lambda share: share
    dependence: float = 1  # in how many of its shares one mistake counts

    def of(self, answers: Answers) -> float | None:
        won, tries = self.shares(answers)
        return float(self.from_share(won / tries).mean()) if len(tries) else None

    def interval(self, answers: Answers) -> Interval | None:
        """At least 95%: Clopper and Pearson's for each share, joined by Zou and Donner's method."""
        from scipy.special import betaincinv

        if (value := self.of(answers)) is None:
            return None
        won, tries = self.shares(answers)
        lows = np.where(won > 0, betaincinv(won, tries - won + 1, _TAIL), 0)
        highs = np.where(won < tries, betaincinv(won + 1, tries - won, 1 - _TAIL), 1)
        below, above = (
            float(np.linalg.norm(self.from_share(ends) - self.from_share(won / tries)))
            * self.dependence**0.5
            / len(tries)
            for ends in (lows, highs)
        )
        return max(value - below, 0), min(value + above, 1)


QUALITIES = {
    "accuracy": Quality("accuracy", _accuracy),
    "balanced_accuracy": Quality("balanced accuracy", _recalls),
    "f1": Quality("macro F1", _overlaps, lambda share: 2 * share / (1 + share), dependence=2),
    "auc": Quality("macro AUC", _aucs),
}


def qualities_of(answers: Answers, split: str) -> dict[str, float | None]:
    """By names such as val_f1."""
    return {f"{split}_{name}": each.of(answers) for name, each in QUALITIES.items()}


def quality_by_part(answers: Answers, quality: str) -> list[float]:
    """Where every class counts the same, each part needs some of the smallest."""
    smallest = answers.samples[answers.samples > 0].min()
    most = _PARTS if quality == "accuracy" else np.clip(smallest, 2, _PARTS)
    parts = answers.dealt(min(most, len(answers.truth)))
    return [round(QUALITIES[quality].of(each) or 0, 5) for each in parts]


def effective_samples(samples: Sequence[int], quality: str) -> float:
    """Where every class counts the same, the smallest decide how much a figure varies."""
    counts = np.array([each for each in samples if each])
    return float(counts.sum() if quality == "accuracy" else len(counts) ** 2 / (1 / counts).sum())


class Guess(NamedTuple):
    """What always answering with the largest class among the scored samples gets."""

    score: float
    noise: float  # how far above it luck takes one in twenty models that know nothing

    @classmethod
    def on(cls, samples: Sequence[int], quality: str) -> "Guess":
        truth = np.repeat(np.arange(len(samples)), samples)
        answers = Answers(len(samples), truth, np.full_like(truth, np.argmax(samples)), None)
        score = 0.5 if quality == "auc" else QUALITIES[quality].of(answers) or 0
        worth = effective_samples(samples, quality)
        return cls(score, float(1.645 * np.sqrt(score * (1 - score) / worth)))

    def is_beaten_by(self, score: float) -> bool:
        return score > self.score + self.noise
