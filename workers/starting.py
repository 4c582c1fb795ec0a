"""Starts a training, or continues it from its checkpoint."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from polynas.behaviour import behaviour_of, require_alike
from polynas.bundle import Bundle
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.splits import Splits
from polynas.sharing.weights import SharedWeights
from workers import distributed
from workers.checkpoint import Checkpoint, Origin
from workers.conversion import Conversion
from workers.engines import zero_stage
from workers.folds import CrossValidation
from workers.loop import Training, limited
from workers.sharing.plans import Inherits, Part, Scouts, Shares
from workers.sharing.reading import Reading
from workers.sharing.recipes import config_for
from workers.sharing.training import SharedTraining
from workers.tasks import Classification

AnyTraining = Training | Reading | CrossValidation


def start_training(
    config: Config,
    batches: Batches,
    checkpoint: Path | None = None,
    *,
    is_final: bool = False,
    starts: Sequence[SharedWeights] = (),
    part: Part | None = None,
    named: Collection[str] = (),
    rungs: Collection[int] = (),
) -> AnyTraining:
    """A final training learns from the validation samples too, and so has no validation.

    `starts` has the weights to begin with: one for all folds, or one for each.
    """
    dataset = batches.dataset
    if isinstance(part, Scouts | Inherits):
        config = config_for(part, config, dataset.task, named)
    train, val, test = dataset.splits
    folds = [Splits(np.concatenate([train, val]), val[:0], test)] if is_final else dataset.folds

    def one(splits: Splits, start: SharedWeights | None, saved: Checkpoint) -> Training | Reading:
        if isinstance(part, Shares):
            return SharedTraining(config, batches, splits, start, part, saved, named)
        if isinstance(part, Scouts):
            rows = np.random.default_rng(0).permutation(limited(splits, config, dataset).train)
            splits = splits._replace(train=rows[: round(len(rows) * part.passes / part.epochs)])
        kind = Conversion if config.model.swaps else Classification
        task = kind(config, batches, start)
        if config.train.epochs == 0:
            return Reading(config, batches, splits, task)
        training = Training(config, batches, splits, task, saved=saved, rungs=rungs)
        if isinstance(part, Scouts):  # unlabelled samples would make it many times as long
            training.rows = training.scorer.trained
        return training

    identity = f"{config.identity}-{_identity_of(dataset, folds)}"
    if starts and not isinstance(part, Inherits):  # a search's shared weights never change
        identity += Classification(config, batches, starts[0]).identity
    identity += f"-{distributed.size()}" if zero_stage(config.train) else ""
    behaviour = behaviour_of(config.model, dataset.input_shape, len(dataset.classes))
    saved = checkpoint and Checkpoint.read(checkpoint, identity)
    saved = saved or Checkpoint(Origin(identity, behaviour))
    since = f"when {checkpoint} was written"
    require_alike(saved.origin.behaviour, behaviour, config.model, since, "choose another --out")
    saved = replace(saved, origin=saved.origin._replace(behaviour=behaviour))
    states = map(saved.fold, range(len(folds))) if folds[1:] else [saved]
    trainings = list(map(one, folds, cycle(starts or [None]), states))
    return CrossValidation(trainings) if folds[1:] else trainings[0]


def marked(bundle: Bundle, config: Config, part: Part | None) -> Bundle:
    """With the config that would train it alone, and with where its weights came from."""
    origins = (config.train.start_from, str(part) if isinstance(part, Shares | Inherits) else None)
    return replace(
        bundle, config=config, started_from=", then ".join(filter(None, origins)) or None
    )


def shared_weights_of(training: AnyTraining) -> list[SharedWeights]:
    """One for each fold, if it is a shared training."""
    folds = training.folds if isinstance(training, CrossValidation) else [training]
    return [each.weights() for each in folds if isinstance(each, SharedTraining)]


def _identity_of(dataset: Dataset, folds: list[Splits]) -> str:
    digest = dataset.digest if dataset.rows.has_groups else dataset.decoded.digest
    held_out = f"{len(folds)}folds" if folds[1:] else len(folds[0].val)
    return f"{digest}-{held_out}{'-image' if dataset.preprocessing.standardize == 'image' else ''}"
