"""Starts a training, or continues it from its checkpoint."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from polynas.behaviour import behaviour_of, require_alike
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.splits import Splits
from polynas.transfer import Pretrained
from workers import distributed
from workers.checkpoint import Checkpoint, Origin
from workers.engines import zero_stage
from workers.folds import CrossValidation
from workers.loop import Training
from workers.tasks import Classification

AnyTraining = Training | CrossValidation


def start_training(
    config: Config,
    batches: Batches,
    checkpoint: Path | None = None,
    *,
    is_final: bool = False,
    pretrained: Pretrained | None = None,
    rungs: Collection[int] = (),
) -> AnyTraining:
    """A final training learns from the validation samples too, and so has no validation."""
    dataset, task = batches.dataset, Classification(config, pretrained)
    train, val, test = dataset.splits
    folds = [Splits(np.concatenate([train, val]), val[:0], test)] if is_final else dataset.folds
    identity = f"{config.identity}-{_identity_of(dataset, folds)}{task.identity}"
    identity += f"-{distributed.size()}" if zero_stage(config.train) else ""
    behaviour = behaviour_of(config.model, dataset.input_shape, len(dataset.classes))
    saved = checkpoint and Checkpoint.read(checkpoint, identity)
    saved = saved or Checkpoint(Origin(identity, behaviour))
    since = f"when {checkpoint} was written"
    require_alike(saved.origin.behaviour, behaviour, config.model, since, "choose another --out")
    saved = replace(saved, origin=saved.origin._replace(behaviour=behaviour))
    parts = list(map(saved.fold, range(len(folds)))) if folds[1:] else [saved]
    trainings = [
        Training(config, batches, splits, task, saved=part, rungs=rungs)
        for splits, part in zip(folds, parts, strict=True)
    ]
    return CrossValidation(trainings) if folds[1:] else trainings[0]


def _identity_of(dataset: Dataset, folds: list[Splits]) -> str:
    digest = dataset.digest if dataset.rows.has_groups else dataset.decoded.digest
    held_out = f"{len(folds)}folds" if folds[1:] else len(folds[0].val)
    return f"{digest}-{held_out}{'-image' if dataset.preprocessing.standardize == 'image' else ''}"
