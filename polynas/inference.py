"""A trained model's answers: for files, and for a labelled data set."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polynas.bundle import Bundle
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.errors import InputError, suggest

BATCH_SIZE = 64


@dataclass(frozen=True)
class Evaluation:
    classes: Sequence[str]
    confusion: NDArray[np.int64]  # a row for each true class, and a column for each prediction
    samples: NDArray[np.int64]  # more than a row's sum if some logits were not finite

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.samples.sum())

    @property
    def overflows(self) -> int:
        return int(self.samples.sum() - self.confusion.sum())

    def accuracy_of(self, label: int) -> float:
        return float(self.confusion[label, label] / self.samples[label])

    def best_first(self) -> list[int]:
        """The labels that have samples."""
        return sorted(np.flatnonzero(self.samples).tolist(), key=lambda x: -self.accuracy_of(x))

    def usual_mistake(self, label: int) -> str | None:
        mistakes = self.confusion[label] * (np.arange(len(self.classes)) != label)
        return self.classes[int(mistakes.argmax())] if mistakes.any() else None


@torch.no_grad()
def logits_of(network: nn.Module, inputs: Sequence[NDArray[np.float64]]) -> Tensor:
    logits: Tensor = network(torch.from_numpy(np.stack(inputs)).float())
    return logits


@torch.no_grad()
def evaluate(
    bundle: Bundle,
    network: nn.Module,
    dataset: Dataset,
    rows: Indices,
    progress: Callable[[float], None],
) -> Evaluation:
    """Classes are matched by name, so the data may have only some of the model's."""
    as_trained = dataclasses.replace(dataset, preprocessing=bundle.preprocessing)
    ours, count = np.array([label_of(name, bundle) for name in dataset.classes]), len(rows)
    confusion = np.zeros((len(bundle.classes),) * 2, np.int64)
    batches = Batches(as_trained, next(network.parameters()).device).in_order(rows, BATCH_SIZE)
    for number, (images, labels) in enumerate(batches, start=1):
        logits = network(images).cpu()
        # A polynomial can overflow on an odd image, and argmax would still name a class.
        is_finite = logits.isfinite().all(dim=1).numpy()
        truth, predicted = ours[labels.cpu().numpy()], logits.argmax(dim=1).numpy()
        np.add.at(confusion, (truth[is_finite], predicted[is_finite]), 1)
        progress(min(number * BATCH_SIZE / count, 1))
    samples = np.bincount(ours[dataset.decoded.labels[rows]], minlength=len(bundle.classes))
    return Evaluation(bundle.classes, confusion, samples)


def label_of(name: str, bundle: Bundle) -> int:
    if name in bundle.classes:
        return bundle.classes.index(name)
    if (folded := [each.casefold() for each in bundle.classes]).count(name.casefold()) == 1:
        return folded.index(name.casefold())
    raise InputError(f"the model has no class '{name}'. {suggest(name, bundle.classes)}")
