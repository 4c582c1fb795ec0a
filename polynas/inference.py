"""A trained model's answers: for files, and for a labelled data set."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polynas.backbones import head_of
from polynas.bundle import Bundle
from polynas.data.batches import Batches
from polynas.data.classes import plain_spelling
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.errors import InputError, suggest
from polynas.metrics import MOST_SCORES, NO_ANSWER, QUALITIES, Answers, Interval

BATCH_SIZE = 64


@dataclass(frozen=True)
class Evaluation:
    classes: Sequence[str]
    answers: Answers
    distinct: Answers  # without copies, which would make an interval too narrow

    @functools.cached_property
    def confusion(self) -> Any:
        """Sparse, with a row for each true class and a column for each prediction."""
        from scipy.sparse import csr_array

        truth, predicted = self.answers.truth, self.answers.predicted
        cells = truth[predicted != NO_ANSWER], predicted[predicted != NO_ANSWER]
        return csr_array((np.ones_like(cells[0]), cells), shape=(len(self.classes),) * 2)

    def confusion_rows(self) -> Iterator[NDArray[np.int64]]:
        return map(self._confusion_row, range(len(self.classes)))

    @property
    def unanswered(self) -> int:
        return int((self.answers.predicted == NO_ANSWER).sum())

    def interval(self, quality: str) -> Interval | None:
        """Of the distinct samples, and wide enough for the figure of all."""
        value, ends = (
            QUALITIES[quality].of(self.answers),
            QUALITIES[quality].interval(self.distinct),
        )
        return None if value is None or ends is None else (min(ends[0], value), max(ends[1], value))

    def accuracy_of(self, label: int) -> float:
        return float(self.answers.hits[label] / self.answers.samples[label])

    def precision_of(self, label: int) -> float | None:
        claims = self.answers.claims[label]
        return float(self.answers.hits[label] / claims) if claims else None

    def f1_of(self, label: int) -> float:
        answers = self.answers
        return float(2 * answers.hits[label] / (answers.samples[label] + answers.claims[label]))

    def best_first(self) -> list[int]:
        """The labels that have samples."""
        labels = np.flatnonzero(self.answers.samples).tolist()
        return sorted(labels, key=lambda each: -self.accuracy_of(each))

    def usual_mistake(self, label: int) -> str | None:
        mistakes = self._confusion_row(label)
        mistakes[label] = 0
        return self.classes[int(mistakes.argmax())] if mistakes.any() else None

    def _confusion_row(self, label: int) -> NDArray[np.int64]:
        row, part = np.zeros(len(self.classes), np.int64), slice(*self.confusion.indptr[label:][:2])
        row[self.confusion.indices[part]] = self.confusion.data[part]
        return row


@torch.no_grad()
def logits_of(network: nn.Module, inputs: Sequence[NDArray[np.float64]]) -> Tensor:
    logits: Tensor = network(torch.from_numpy(np.stack(inputs)).float())
    return logits


def on_arrays(network: nn.Module) -> Callable[[NDArray[np.float32]], Any]:
    """As a `Classifier` calls it."""
    return torch.no_grad()(lambda inputs: network(torch.from_numpy(inputs)).numpy())


@torch.no_grad()
def answers_from(
    logits: Iterable[Tensor],
    truth: Indices,
    classes: int,
    device: torch.device,
    limit: float | None,
) -> Answers:
    """Nothing leaves the device until the last batch, so a GPU never waits."""
    predicted, done = torch.empty(len(truth), dtype=torch.int64, device=device), 0
    is_kept = len(truth) * classes <= MOST_SCORES
    scores = torch.empty(len(truth) * is_kept, classes, device=device)
    for batch in logits:
        part = slice(done, done := done + len(batch))
        is_usual = batch.float().abs().amax(dim=1) <= (limit or torch.finfo().max)
        predicted[part] = batch.argmax(dim=1).where(is_usual, NO_ANSWER)
        if is_kept:
            scores[part] = batch.float().log_softmax(dim=1)
    kept = scores.cpu().numpy() if is_kept else None
    return Answers(classes, truth, predicted.cpu().numpy(), kept)


def evaluate(
    bundle: Bundle,
    network: nn.Module,
    dataset: Dataset,
    rows: Indices,
    progress: Callable[[float], None],
) -> Evaluation:
    """Classes are matched by name, so the data may have only some of the model's."""
    as_trained = dataclasses.replace(dataset, preprocessing=bundle.preprocessing)
    device, known = next(network.parameters()).device, {x: n for n, x in enumerate(bundle.classes)}
    ours = np.array([known[x] if x in known else label_of(x, bundle) for x in dataset.classes])

    def logits() -> Iterator[Tensor]:
        batches = Batches(as_trained, device).in_order(rows, BATCH_SIZE, bundle.preprocessing.usual)
        for number, (images, _) in enumerate(batches, start=1):
            yield head_of(network)(images)
            progress(min(number * BATCH_SIZE / len(rows), 1))

    truth = ours[dataset.decoded.labels[rows]]
    found = answers_from(logits(), truth, len(bundle.classes), device, bundle.logit_limit)
    if (first := np.isin(rows, dataset.rows.distinct(rows))).all():
        return Evaluation(bundle.classes, found, found)
    scores = None if found.scores is None else found.scores[first]
    distinct = Answers(found.classes, found.truth[first], found.predicted[first], scores)
    return Evaluation(bundle.classes, found, distinct)


def label_of(name: str, bundle: Bundle) -> int:
    if name in bundle.classes:
        return bundle.classes.index(name)
    if (folded := list(map(plain_spelling, bundle.classes))).count(plain_spelling(name)) == 1:
        return folded.index(plain_spelling(name))
    raise InputError(f"the model has no class '{name}'. {suggest(name, bundle.classes)}")
