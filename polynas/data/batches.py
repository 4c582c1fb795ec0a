"""Serves a data set as normalised batches on a device."""

import copy
from collections.abc import Collection, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polynas.config.train import small_side
from polynas.data.augment import augmented, mixed
from polynas.data.dataset import Dataset
from polynas.data.outputs import vectors_of
from polynas.data.source import Indices
from polynas.data.taming import Usual, standardized

Batch = tuple[Tensor, Tensor]

_SHARE_OF_FREE_GPU_MEMORY = 0.2
_UPLOAD_ROWS = 4096
_WHOLE = slice(None)


class Batches:
    """On a GPU the pixels stay resident if they fit; otherwise they stream from the cache."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset = dataset
        self.device = device
        preprocessing = dataset.preprocessing
        mean, std = (
            torch.tensor(each, device=device).repeat(preprocessing.crop)
            for each in (preprocessing.mean, preprocessing.std)
        )
        self._scale, self._shift = 1 / (255 * std), -mean / std
        self._labels = torch.from_numpy(dataset.decoded.labels).to(device)
        self._classes = dataset.decoded.labels  # by which to balance
        self._count = len(self._labels) + (
            len(dataset.unlabelled.labels) if dataset.unlabelled else 0
        )
        self._resident: Tensor | None
        if dataset.task.has_vectors:
            self._resident = torch.from_numpy(vectors_of(dataset, device)).to(device)
        else:
            self._resident = self._upload() if self._fits_on_gpu() else None

    def with_targets(self, probabilities: Tensor, classes: Indices) -> "Batches":
        """These stand in for the labels. They go on past them, for the unlabelled samples."""
        taught = copy.copy(self)
        taught._labels, taught._classes = probabilities.to(self.device), classes
        return taught

    def shuffled(
        self,
        rows: Indices,
        batch_size: int,
        augment: Collection[str],
        share: slice = _WHOLE,
        *,
        turn: int | None = None,
        balance: bool = False,
    ) -> Iterator[Batch]:
        """One epoch, with `share` of each batch.

        The remainder is left out: a tiny batch would upset BatchNorm. With a `turn`, flips are not
        drawn: each image is mirrored at every other turn (Jordan, arXiv 2404.00498).
        """
        if balance:
            rows = _balanced(rows, self._classes)
        order = rows[torch.randperm(len(rows)).numpy()]
        steps = steps_per_epoch(len(rows), batch_size)
        own = order[: steps * batch_size].reshape(steps, -1)[:, share]
        return self._serve(own.flatten(), own.shape[1], augment, turn)

    def in_order(
        self, rows: Indices, batch_size: int, usual: Usual | None = None
    ) -> Iterator[Batch]:
        return self._serve(rows, batch_size, (), usual=usual)

    def _serve(
        self,
        rows: Indices,
        batch_size: int,
        augment: Collection[str],
        turn: int | None = None,
        usual: Usual | None = None,
    ) -> Iterator[Batch]:
        on_device = torch.from_numpy(rows).to(self.device)
        classes, size = len(self.dataset.classes), self.dataset.preprocessing.crop
        for start in range(0, len(rows), batch_size):
            part = slice(start, start + batch_size)
            if self._resident is not None:
                pixels = self._resident[on_device[part]]
            else:
                pixels = self._streamed(rows[part])
            if self.dataset.task.has_vectors:
                yield pixels[..., None, None], self._labels[on_device[part]]
                continue
            mirrored = None if turn is None else (on_device[part] + turn) % 2 == 1
            images = augmented(pixels, size, augment, mirrored)
            self._normalise(images.permute(0, 2, 3, 1), usual)
            yield mixed(images, self._labels[on_device[part]], classes, augment)

    def _streamed(self, rows: Indices) -> Tensor:
        pixels = self._read(rows)
        if self.device.type != "cuda":
            return pixels
        # From pinned memory, the copy queues behind the last step while the host goes on.
        return pixels.pin_memory().to(self.device, non_blocking=True)

    def _read(self, rows: Indices) -> Tensor:
        labelled, unlabelled = self.dataset.decoded, self.dataset.unlabelled
        if unlabelled is None:
            return torch.from_numpy(labelled.read(rows))
        pixels, is_own = (
            np.empty((len(rows), *labelled.shape), np.uint8),
            rows < len(labelled.labels),
        )
        pixels[is_own] = labelled.read(rows[is_own])
        pixels[~is_own] = unlabelled.read(rows[~is_own] - len(labelled.labels))
        return torch.from_numpy(pixels)

    def _normalise(self, pictures: Tensor, usual: Usual | None) -> None:
        if usual is not None:
            pictures.copy_(255 * usual.tamed(pictures / 255))
        if self.dataset.preprocessing.standardize == "image":
            pictures.copy_(standardized(pictures / 255))
        else:
            # As lines of pixels, since torch is slow to broadcast along three channels.
            pictures.view(-1, len(self._scale)).mul_(self._scale).add_(self._shift)

    def _fits_on_gpu(self) -> bool:
        if self.device.type != "cuda":
            return False
        needed = self._count * int(np.prod(self.dataset.decoded.shape))
        return needed <= _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(self.device)[0]

    def _upload(self) -> Tensor:
        decoded, count = self.dataset.decoded, self._count
        resident = torch.empty(count, *decoded.shape, dtype=torch.uint8, device=self.device)
        for start in range(0, count, _UPLOAD_ROWS):
            rows = np.arange(start, min(start + _UPLOAD_ROWS, count))
            resident[start : start + len(rows)] = self._read(rows)
        return resident


def _balanced(rows: Indices, labels: Indices) -> Indices:
    """As many rows, with as many of each class. A class repeats only once all of it is used."""
    rows = rows[torch.randperm(len(rows)).numpy()]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts, counts = np.unique(labels[rows], return_index=True, return_counts=True)
    rounds, turns = np.divmod(np.arange(len(rows)), len(counts))
    return np.asarray(rows[starts[turns] + rounds % counts[turns]])


def shrunk(batch: Batch) -> Batch:
    images, labels = batch
    return functional.interpolate(images, small_side(images.shape[2]), mode="bilinear"), labels


def steps_per_epoch(samples: int, batch_size: int) -> int:
    return max(1, samples // batch_size)
