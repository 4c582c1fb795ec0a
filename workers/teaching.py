"""`train.teacher`: the probabilities that a network learns in place of bare labels."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from polynas.api import open_bundle, task_for
from polynas.backbones import is_timm_model
from polynas.bundle import Bundle
from polynas.config.datasets import Task
from polynas.data.batches import Batches
from polynas.data.cache import Progress
from polynas.data.dataset import Dataset, load
from polynas.data.identification import identify
from polynas.data.outputs import outputs_of, vectors_of
from polynas.data.source import Indices
from polynas.data.splits import Splits
from polynas.errors import InputError
from polynas.inference import label_of

_SHARE_TAUGHT = 0.5  # of a labelled sample's target
_TEMPERATURE = 2


def taught(teacher: str, batches: Batches, splits: Splits) -> tuple[Batches, Indices]:
    """Batches with its targets, and the unlabelled rows that may be learned from."""
    dataset = batches.dataset
    labels, classes = dataset.decoded.labels, len(dataset.classes)
    outputs = teachers_outputs(teacher, dataset, batches.device, validates=len(splits.val) > 0)
    if is_timm_model(teacher):
        outputs = _probe_logits(outputs, splits.train, labels, classes)
    targets = (torch.from_numpy(outputs).float().nan_to_num() / _TEMPERATURE).softmax(dim=1)
    targets[splits.train] = torch.eye(classes)[labels[splits.train]].lerp(
        targets[splits.train], _SHARE_TAUGHT
    )
    if dataset.unlabelled is None:
        return batches.with_targets(targets), splits.train[:0]
    # A copy of a validation or test sample would flatter the network.
    is_new = ~np.isin(dataset.unlabelled.checksums, dataset.decoded.checksums)
    return batches.with_targets(targets), len(labels) + np.flatnonzero(is_new)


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
    bundle = Bundle.read(folder := Path(teacher))
    order = [label_of(name, bundle) for name in dataset.classes]
    size = {key: getattr(bundle.config.data, key) for key in ("image_size", "fit", "sample_rate")}
    # As if it had been trained on this data, which it is then given in its own way.
    here = replace(bundle, config=replace(bundle.config, data=data.changed(**size)))
    task = task_for(here, None)
    seen = load(Task(task.data.changed(unlabelled=data.unlabelled), task.facts), progress)
    if validates and seen.decoded.digest == bundle.data_digest:
        _require_blind(bundle, dataset, teacher)
    seen, network = (
        replace(seen, preprocessing=bundle.preprocessing),
        lambda: open_bundle(folder)[1],
    )
    identity = bundle.weights_sha256 or str(folder)
    return outputs_of(seen, identity, network, device, progress)[:, order]


_identified = functools.lru_cache(maxsize=4)(identify)


def _require_blind(bundle: Bundle, dataset: Dataset, teacher: str) -> None:
    """It was trained on this data, so it must have held out all that is validated on here."""
    ours, theirs = dataset.task.data, bundle.config.data
    is_split_alike = not (ours.folds or theirs.folds) and ours.grouping == theirs.grouping
    holds_out = is_split_alike and (theirs.val_fraction or 0) >= (ours.val_fraction or 0)
    if bundle.metrics.get("val_accuracy") is None or not holds_out:
        raise InputError(
            f"the teacher {teacher} has learned from samples that are validated on here. Train one "
            "with `polynas train`, and give both the same data.val_fraction and no data.folds."
        )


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
