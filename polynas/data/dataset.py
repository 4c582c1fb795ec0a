"""The two ways in: `identify` is cheap and fetches nothing; `load` has the pixels ready."""

import dataclasses
import functools
import hashlib
import statistics
from dataclasses import dataclass

import numpy as np

from polynas.config.datasets import DATASETS, DEFAULT_SAMPLE_RATE, DataConfig, DatasetFacts, Task
from polynas.data.cache import Decoded, Order, Progress
from polynas.data.decoding import of_each_readable
from polynas.data.download import downloaded
from polynas.data.images import width_and_height
from polynas.data.layouts import open_path
from polynas.data.layouts.arrays import open_digits
from polynas.data.preprocessing import Decoding, Preprocessing
from polynas.data.source import Indices, Source
from polynas.data.splits import Rows, Splits, make_folds, make_splits
from polynas.errors import ConfigError, InputError, suggest
from polynas.quality import Guess

DEFAULT_DATASET = "cifar10"
LARGEST_DEFAULT_SIZE = 64  # of a user's own images; more makes a first search slow
_SIZE_SAMPLE = 50


@dataclass(frozen=True)
class Dataset:
    task: Task
    source: Source
    preprocessing: Preprocessing
    decoded: Decoded

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.source.classes)

    @property
    def rows(self) -> Rows:
        return Rows(self.decoded.labels, self.decoded.originals, self.decoded.groups)

    @functools.cached_property
    def digest(self) -> str:
        """Of the labels and pixels, and after a dot, of the classes' names and the groups."""
        rest = hashlib.sha256(ascii(self.classes).encode() + self.decoded.groups.tobytes())
        return f"{self.decoded.digest}.{rest.hexdigest()[:16]}"

    @functools.cached_property
    def folds(self) -> list[Splits]:
        """Made only when asked for, since a folder to evaluate on may be too small to split."""
        data, facts = self.task
        splits = make_splits(
            self.decoded.splits,
            self.rows,
            self.classes,
            data.val_fraction or facts.val_fraction,
            # A folder with CIFAR-10's class names may hold anything.
            parts_copies=data.name is not None and (data.path is None or not self._has_many_copies),
        )
        return [splits] if data.folds is None else make_folds(splits, self.rows, data.folds)

    @property
    def splits(self) -> Splits:
        return self.folds[0]

    @property
    def validated(self) -> Indices:
        return np.concatenate([each.val for each in self.folds])

    def counts(self, rows: Indices) -> Indices:
        """Of each class."""
        return np.bincount(self.decoded.labels[rows], minlength=len(self.source.classes))

    def guess(self, rows: Indices, quality: str) -> Guess:
        largest = int(self.counts(self.splits.train).argmax())
        return Guess.on(self.counts(rows).tolist(), largest, quality)

    @property
    def _has_many_copies(self) -> bool:
        originals = self.decoded.originals
        return bool(100 * (originals != np.arange(len(originals))).sum() > len(originals))


def identify(data: DataConfig) -> Task:
    """Find the data's name, shape and number of classes, and fill in `data`'s defaults."""
    data = _with_folder(data)
    if data.path is None:
        if data.asks_for_a_table or data.class_level:
            raise ConfigError(("data",), "a table or a class level needs a data.path.")
        name: str | None = data.name or DEFAULT_DATASET
        facts = DATASETS[str(name)]
    else:
        try:
            source = _open(data)
            name = data.name or source.name
            facts = DATASETS[name] if name else _facts_of(source)
        except ConfigError:
            raise
        except InputError as error:
            hint = "" if data.path.exists() else _did_they_mean_a_name(data.path.name)
            raise ConfigError(("data", "path"), f"{error}{hint}") from None
        if facts.medium != source.medium:
            problem = f"{name} is {facts.medium} data, but {data.path} holds {source.medium} files."
            raise ConfigError(("data", "name"), problem)
        facts = dataclasses.replace(facts, classes=len(source.classes))
    if data.sample_rate is not None and facts.medium != "audio":
        raise ConfigError(("data", "sample_rate"), "is for recordings, and these are images.")
    filled = data.changed(
        name=name,
        image_size=data.image_size or facts.image_size,
        val_fraction=data.val_fraction or facts.val_fraction,
    )
    return Task(filled, facts)


def load(task: Task, progress: Progress | None = None) -> Dataset:
    """Download and decode the data unless the cache has it."""
    source, shape, value_range = _open(task.data), task.input_shape, task.facts.value_range
    decoding = Decoding(
        medium=source.medium,
        resize=round(shape.height * task.facts.margin),
        value_range=None if value_range == "measured" else value_range,
        sample_rate=task.data.sample_rate or DEFAULT_SAMPLE_RATE,
    )
    order = Order(source, task.label, decoding, shape.channels, value_range == "measured")
    decoded = Decoded(order, progress)
    preprocessing = Preprocessing(
        **dict(decoded.decoding), crop=shape.height, mean=decoded.mean, std=decoded.std
    )
    return Dataset(task, source, preprocessing, decoded)


def _with_folder(data: DataConfig) -> DataConfig:
    """A table inside the data's folder is named from there, so that they can move together."""
    if data.labels is None or not data.labels.is_absolute():
        return data
    path = data.path or data.labels.parent
    is_inside = path.is_dir() and data.labels.is_relative_to(path)
    return data.changed(
        path=path, labels=data.labels.relative_to(path) if is_inside else data.labels
    )


def _open(data: DataConfig) -> Source:
    if data.path is not None:
        return open_path(data.path, data)
    name = data.name or DEFAULT_DATASET
    return (
        open_digits() if name == "digits" else open_path(downloaded(name), data.changed(name=name))
    )


def _facts_of(source: Source) -> DatasetFacts:
    if source.medium == "audio":
        return DATASETS["speech-commands"]
    if source.shape is not None:
        channels, side = source.shape
    else:
        sizes = of_each_readable(width_and_height, source.examples(_SIZE_SAMPLE))
        channels, side = 3, statistics.median_low([min(x) for x in sizes] or [LARGEST_DEFAULT_SIZE])
    return DatasetFacts(len(source.classes), min(side, LARGEST_DEFAULT_SIZE), channels)


def _did_they_mean_a_name(word: str) -> str:
    return f" Nor is it the name of a data set. {suggest(word, DATASETS)}"
