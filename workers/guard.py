"""Fits a trained network's guard against unusual inputs, on a sample of its training data."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.data.splits import first_of_each_class
from polynas.data.taming import Usual, traits_of
from polynas.refusal import logit_limit

_SAMPLES, _LEAST_OF_A_CLASS = 1000, 4
_TAILS = (0.25, 0.05)  # the tightest bounds help most, if the network bears them
_BEARABLE_LOSS, _STANDARD_ERRORS = 0.005, 1.5
_ROWS_AT_A_TIME = 64

Logits = Callable[[Indices, Usual | None], Iterator[torch.Tensor]]


class Guard(NamedTuple):
    usual: Usual | None = None
    logit_limit: float | None = None


def fitted_guard(dataset: Dataset, trained: Indices, logits: Logits) -> Guard:
    each = max(math.ceil(_SAMPLES / len(dataset.classes)), _LEAST_OF_A_CLASS)
    rows = first_of_each_class(trained, dataset.decoded.labels, each)
    labels = dataset.decoded.labels[rows]

    def tried(usual: Usual | None) -> tuple[Guard, NDArray[np.bool_]]:
        parts = [(x.float().abs().amax(dim=1), x.argmax(dim=1)) for x in logits(rows, usual)]
        peaks, answers = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
        return Guard(usual, logit_limit(peaks, labels)), answers == labels

    if dataset.task.has_vectors:
        return tried(None)[0]
    traits = _traits(dataset, rows)
    loosest, was_right = tried(Usual.among(traits, labels, 0))  # which changes none of these
    for tail in _TAILS:
        guard, is_right = tried(Usual.among(traits, labels, tail))
        loss, changed = was_right.sum() - is_right.sum(), (was_right != is_right).sum()
        if loss <= max(_BEARABLE_LOSS * len(rows), _STANDARD_ERRORS * math.sqrt(changed)):
            return guard
    return loosest


def _traits(dataset: Dataset, rows: Indices) -> NDArray[np.float32]:
    found = []
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        squares = dataset.decoded.read(rows[start : start + _ROWS_AT_A_TIME])
        pictures = np.array(list(map(dataset.preprocessing.cropped, squares)), np.float32)
        found.append(traits_of(pictures / 255))
    return np.concatenate(found)
