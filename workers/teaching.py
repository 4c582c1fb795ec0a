"""`train.teacher`: the probabilities that a network learns in place of bare labels."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polynas.api import open_bundle, task_for
from polynas.backbones import digest_of_backbone, is_timm_model
from polynas.bundle import Bundle
from polynas.config.datasets import Task
from polynas.config.train import TrainConfig
from polynas.data.batches import Batch, Batches
from polynas.data.cache import Progress
from polynas.data.dataset import Dataset, load
from polynas.data.identification import identify
from polynas.data.outputs import outputs_of, vectors_of
from polynas.data.source import Indices
from polynas.data.splits import Splits
from polynas.errors import InputError
from polynas.inference import label_of
from polynas.seen import Learned
from workers.hardware import uses_bf16
from workers.speed.fusion import fused
from workers.speed.layout import use_channels_last

# Of a labelled sample's target. One who sees the augmented picture knows it better than its label.
_SHARE_TAUGHT, _SHARE_TAUGHT_LIVE = 0.5, 0.8
_TEMPERATURE = 2  # of answers that are given once


class Lessons(NamedTuple):
    batches: Batches  # with targets in place of labels
    unlabelled: Indices  # the further rows that may be learned from
    completed: Callable[[Batch], Batch] = lambda batch: batch  # which each batch must go through


def lessons_for(train: TrainConfig, batches: Batches, splits: Splits) -> Lessons:
    """A bundle that takes the same pictures answers each batch. Other teachers answer once."""
    if (teacher := train.teacher) is None:
        return Lessons(batches, splits.train[:0])
    dataset = batches.dataset
    labels, classes = dataset.decoded.labels, len(dataset.classes)
    outputs = teachers_outputs(teacher, dataset, batches.device, validates=len(splits.val) > 0)
    if is_timm_model(teacher):
        outputs = _probe_logits(outputs, splits.train, labels, classes)
    targets = (torch.from_numpy(outputs).float().nan_to_num() / _TEMPERATURE).softmax(dim=1)
    truth = torch.eye(classes)[labels[splits.train]]
    targets[splits.train] = truth.lerp(targets[splits.train], _SHARE_TAUGHT)
    likeliest, unlabelled = targets.argmax(dim=1).numpy(), splits.train[:0]
    if dataset.unlabelled is not None:
        # A copy of a validation or test sample would flatter the network.
        is_new = ~np.isin(dataset.unlabelled.checksums, dataset.decoded.checksums)
        unlabelled = len(labels) + np.flatnonzero(is_new)
    if is_timm_model(teacher) or not _takes_the_same_pictures(Path(teacher), dataset):
        return Lessons(batches.with_targets(targets, likeliest), unlabelled)
    targets.zero_()[splits.train] = (1 - _SHARE_TAUGHT_LIVE) * truth
    live = _LiveTeacher(Path(teacher), batches, train)
    return Lessons(batches.with_targets(targets, likeliest), unlabelled, live.completed)


class _LiveTeacher:
    def __init__(self, folder: Path, batches: Batches, train: TrainConfig) -> None:
        (bundle, network), dataset, device = open_bundle(folder), batches.dataset, batches.device
        use_channels_last(network.to(device).requires_grad_(False))
        self._network, self._bf16 = network, uses_bf16(train.precision, device)
        self._order = torch.tensor([label_of(x, bundle) for x in dataset.classes], device=device)
        ours, theirs = dataset.preprocessing, bundle.preprocessing
        scale = np.divide(ours.std, theirs.std), np.subtract(ours.mean, theirs.mean) / theirs.std
        if ours.standardize == "image":
            scale = np.ones(1), np.zeros(1)
        self._scale, self._shift = torch.tensor(
            np.array(scale, np.float32)[..., None, None], device=device
        )
        self._answer = torch.compile(self._logits) if train.compile is True else self._fused_logits

    @torch.no_grad()
    def completed(self, batch: Batch) -> Batch:
        """Its answer takes whatever probability a target has left."""
        images, targets = batch
        answers = self._answer(images).float().nan_to_num()[:, self._order].softmax(dim=1)
        return images, targets + (1 - targets.sum(dim=1, keepdim=True)) * answers

    def _fused_logits(self, images: Tensor) -> Tensor:
        with fused(self._network):
            return self._logits(images)

    def _logits(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, self._bf16):
            logits: Tensor = self._network(images * self._scale + self._shift)
        return logits


def _takes_the_same_pictures(folder: Path, dataset: Dataset) -> bool:
    bundle, keys = Bundle.read(folder), {"mean", "std", "usual"}
    ours, theirs = (x.preprocessing.model_dump(exclude=keys) for x in (dataset, bundle))
    has_a_backbone = bundle.backbone or dataset.task.facts.backbone
    return ours == theirs and bundle.input_shape == dataset.input_shape and not has_a_backbone


def digest_of_teacher(teacher: str) -> str:
    if is_timm_model(teacher):
        return digest_of_backbone(teacher)
    return Bundle.read(Path(teacher), trust_builder=True).weights_sha256 or "unknown"


def teachers_outputs(
    teacher: str,
    dataset: Dataset,
    device: torch.device,
    *,
    validates: bool = True,
    progress: Progress | None = None,
) -> NDArray[np.float32]:
    """A timm model's features, or a bundle's logits. Each sees the samples at its own size."""
    data = dataset.task.data
    if is_timm_model(teacher):
        keys = data.changed(backbone=teacher).with_defaults("image_size", "standardize")
        return vectors_of(load(_identified(keys), progress), device, progress)
    bundle = Bundle.read(folder := Path(teacher), trust_builder=True)  # which imports nothing yet
    if bundle.config.model.users_code:
        raise InputError(f"{teacher} cannot be a teacher, since it needs code of its own.")
    order = [label_of(name, bundle) for name in dataset.classes]
    size = {key: getattr(bundle.config.data, key) for key in ("image_size", "fit", "sample_rate")}
    # As if it had been trained on this data, which it is then given in its own way.
    here = replace(bundle, config=replace(bundle.config, data=data.changed(**size)))
    task = task_for(here, None)
    seen = load(Task(task.data.changed(unlabelled=data.unlabelled), task.facts), progress)
    for split, why in Learned.of(bundle).spoiled_splits(seen).items():
        if validates or split == "test":
            raise InputError(
                f"no pupil of the teacher {teacher} could be scored fairly. {why} Train a teacher "
                "with `polynas train`, on the same splits and without data.folds."
            )
    seen, network = (
        replace(seen, preprocessing=bundle.preprocessing),
        lambda: open_bundle(folder)[1],
    )
    identity = bundle.weights_sha256 or str(folder)
    return outputs_of(seen, identity, network, device, progress)[:, order]


_identified = functools.lru_cache(maxsize=4)(identify)


def _probe_logits(
    features: NDArray[np.float32], rows: Indices, labels: Indices, classes: int
) -> NDArray[np.float32]:
    """Of a linear probe that has seen the labels of `rows` alone."""
    from sklearn.linear_model import LogisticRegression

    scaled = (features - features[rows].mean(axis=0)) / features[rows].std()
    probe = LogisticRegression(max_iter=1000).fit(scaled[rows], labels[rows])
    logits = np.full((len(features), classes), -100, np.float32)
    logits[:, probe.classes_] = np.log(probe.predict_proba(scaled).clip(1e-30))
    return logits
