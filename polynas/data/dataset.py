"""A data set with its pixels ready, and its splits."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polynas.config.datasets import DEFAULT_SAMPLE_RATE, Medium, Task
from polynas.config.families import InputShape
from polynas.data.cache import Decoded, DecodingRequest, Progress, decoded_for
from polynas.data.identification import open_manifest
from polynas.data.manifest import Manifest, Sample
from polynas.data.preprocessing import Decoding, Preprocessing
from polynas.data.source import Indices
from polynas.data.splits import Rows, Splits, make_folds, make_splits, without_copies, without_leaks
from polynas.data.tree import files_in
from polynas.errors import InputError
from polynas.metrics import Guess


@dataclass(frozen=True)
class Dataset:
    task: Task
    manifest: Manifest
    preprocessing: Preprocessing
    decoded: Decoded
    unlabelled: Decoded | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.manifest.classes)

    @property
    def input_shape(self) -> InputShape:
        """Of the network that is trained."""
        backbone = self.task.facts.backbone
        return backbone.output_shape if backbone else self.sample_shape

    @property
    def sample_shape(self) -> InputShape:
        size = self.preprocessing.crop
        return InputShape(len(self.preprocessing.mean), size, size)

    @property
    def rows(self) -> Rows:
        return Rows(self.decoded.labels, self.decoded.originals, self.decoded.groups)

    @functools.cached_property
    def digest(self) -> str:
        """Of the labels and pixels, and after a dot, of the classes' names and all the rest."""
        rest = hashlib.sha256(ascii(self.classes).encode() + self.decoded.groups.tobytes())
        rest.update(backbone.sha256.encode() if (backbone := self.task.facts.backbone) else b"")
        rest.update(self.unlabelled.digest.encode() if self.unlabelled else b"")
        return f"{self.decoded.digest}.{rest.hexdigest()[:16]}"

    @property
    def scores_copies(self) -> bool:
        return self.task.data.score_copies or self._is_as_published

    @functools.cached_property
    def given(self) -> dict[str, Indices]:
        """The splits that came with the data, as far as they can be used."""
        splits = self.decoded.splits
        return splits if self.scores_copies else without_leaks(splits, self.rows)

    @functools.cached_property
    def assigned(self) -> Splits:
        """Made only when asked for, since a folder to evaluate on may be too small to split."""
        data, facts = self.task
        return make_splits(
            self.given,
            self.rows,
            self.classes,
            data.val_fraction or facts.val_fraction,
            separates_copies=self._is_as_published,
        )

    @functools.cached_property
    def folds(self) -> list[Splits]:
        splits, count = self.assigned, self.task.data.folds
        folds = [splits] if count is None else make_folds(splits, self.rows, count)
        return folds if self.scores_copies else [without_copies(x, self.rows) for x in folds]

    @property
    def splits(self) -> Splits:
        return self.folds[0]

    @property
    def validated(self) -> Indices:
        return np.concatenate([each.val for each in self.folds])

    def counts(self, rows: Indices) -> Indices:
        """Of each class."""
        return np.bincount(self.decoded.labels[rows], minlength=len(self.manifest.classes))

    def training_samples(self, per_class: int | None) -> int:
        """How many of the first fold's are used, with at most that many of each class."""
        return int(np.minimum(self.counts(self.splits.train), per_class or np.inf).sum())

    def guess(self, rows: Indices, quality: str) -> Guess:
        return Guess.on(self.counts(rows).tolist(), quality)

    @property
    def _is_as_published(self) -> bool:
        """A folder with CIFAR-10's class names may hold anything, but then it has many copies."""
        data, originals = self.task.data, self.decoded.originals
        has_many_copies = 100 * (originals != np.arange(len(originals))).sum() > len(originals)
        is_named = data.name is not None and not self.rows.has_groups
        return is_named and (data.path is None or not has_many_copies)


def load(task: Task, progress: Progress | None = None) -> Dataset:
    """Download and decode the data unless the cache has it."""
    (data, facts), shape = task, task.sample_shape
    manifest, measures_range = open_manifest(data), facts.value_range == "measured"
    decoding = Decoding(
        medium=manifest.medium,
        resize=round(shape.height * facts.margin) if data.fit == "crop" else shape.height,
        fit=data.fit or "whole",
        value_range=None if facts.value_range == "measured" else facts.value_range,
        sample_rate=data.sample_rate or DEFAULT_SAMPLE_RATE,
    )
    decoded = decoded_for(
        DecodingRequest(manifest, task.label, decoding, shape.channels, measures_range), progress
    )
    preprocessing = Preprocessing(
        **dict(decoded.decoding),
        crop=shape.height,
        mean=(facts.backbone or decoded).mean,
        std=(facts.backbone or decoded).std,
        standardize=data.standardize,
    )
    unlabelled = None
    if (folder := data.unlabelled) is not None:
        listed = _unlabelled_in(folder, manifest.medium)
        request = DecodingRequest(
            listed, f"{folder}, unlabelled", decoded.decoding, shape.channels, False
        )
        unlabelled = Decoded(request, progress)
    return Dataset(task, manifest, preprocessing, decoded, unlabelled)


def _unlabelled_in(folder: Path, medium: Medium) -> Manifest:
    """Whatever its subfolders are called."""
    files = files_in(folder, medium) if folder.is_dir() else []
    if not files:
        raise InputError(f"data.unlabelled: {folder} is not a folder of {medium} files.")
    return Manifest([""], [Sample(each, "") for each in files], medium=medium)
