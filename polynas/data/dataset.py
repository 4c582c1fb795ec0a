"""The two ways in: `identify` is cheap and fetches nothing; `load` has the pixels ready."""

import dataclasses
import functools
import statistics
import warnings
from dataclasses import dataclass

from polynas.config.datasets import DATASETS, DataConfig, DatasetFacts, Task
from polynas.data.cache import Decoded, Progress, decode_once
from polynas.data.download import downloaded
from polynas.data.images import shorter_side
from polynas.data.layouts import open_path
from polynas.data.layouts.arrays import open_digits
from polynas.data.preprocessing import Preprocessing
from polynas.data.source import Source
from polynas.data.splits import Splits, make_splits
from polynas.errors import ConfigError, InputError, suggest

DEFAULT_DATASET = "cifar10"
LARGEST_DEFAULT_SIZE = 64  # of a user's own images; more makes a first search slow
_SIZE_SAMPLE = 50


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    decoded: Decoded
    val_fraction: float

    @functools.cached_property
    def splits(self) -> Splits:
        """Made only when asked for, since a folder to evaluate on may be too small to split."""
        decoded = self.decoded
        return make_splits(decoded.splits, decoded.labels, self.classes, self.val_fraction)


def identify(data: DataConfig) -> Task:
    """Find the data's name, shape and number of classes, and fill in `data`'s defaults."""
    if data.path is None:
        name: str | None = data.name or DEFAULT_DATASET
        facts = DATASETS[str(name)]
    else:
        try:
            source = _open(data)
            name = data.name or source.name
            facts = DATASETS[name] if name else _facts_of(source)
        except InputError as error:
            hint = "" if data.path.exists() else _did_they_mean_a_name(data.path.name)
            raise ConfigError(("data", "path"), f"{error}{hint}") from None
        if facts.medium != source.medium:
            problem = f"{name} is {facts.medium} data, but {data.path} holds {source.medium} files."
            raise ConfigError(("data", "name"), problem)
        facts = dataclasses.replace(facts, classes=len(source.classes))
    filled = data.changed(
        name=name,
        image_size=data.image_size or facts.image_size,
        val_fraction=data.val_fraction or facts.val_fraction,
    )
    return Task(filled, facts)


def load(task: Task, progress: Progress | None = None) -> Dataset:
    """Download and decode the data unless the cache has it."""
    source, shape = _open(task.data), task.input_shape
    stored = round(shape.height * task.facts.margin)
    decoded = decode_once(source, task.label, shape.channels, stored, progress)
    preprocessing = Preprocessing(
        medium=source.medium, resize=stored, crop=shape.height, mean=decoded.mean, std=decoded.std
    )
    val_fraction = task.data.val_fraction or task.facts.val_fraction
    return Dataset(tuple(source.classes), preprocessing, decoded, val_fraction)


def _open(data: DataConfig) -> Source:
    if data.path is not None:
        return open_path(data.path, data.name)
    name = data.name or DEFAULT_DATASET
    return open_digits() if name == "digits" else open_path(downloaded(name), name)


def _facts_of(source: Source) -> DatasetFacts:
    if source.medium == "audio":
        return DATASETS["speech-commands"]
    if source.shape is not None:
        channels, side = source.shape
    else:
        sample = source.files[:: max(1, len(source.files) // _SIZE_SAMPLE)]
        with warnings.catch_warnings(action="ignore"):
            channels, side = 3, statistics.median_low(map(shorter_side, sample))
    return DatasetFacts(len(source.classes), min(side, LARGEST_DEFAULT_SIZE), channels)


def _did_they_mean_a_name(word: str) -> str:
    return f" Nor is it the name of a data set. {suggest(word, DATASETS)}"
