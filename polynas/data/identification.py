"""Finds what the data is, and the keys that suit it. That is cheap, and fetches nothing."""

import statistics
from dataclasses import replace

from polynas.config.datasets import DATASETS, DEFAULT_SAMPLE_RATE, DataConfig, DatasetFacts, Task
from polynas.data.decoding import of_each_readable, sample_rate_for
from polynas.data.download import downloaded
from polynas.data.images import width_and_height
from polynas.data.layouts import open_path
from polynas.data.layouts.arrays import open_digits
from polynas.data.layouts.columns import setting
from polynas.data.source import Source
from polynas.data.spellings import with_one_class_a_name
from polynas.errors import ConfigError, InputError, suggest
from polynas.text import counted, first_few

DEFAULT_DATASET = "cifar10"
LARGEST_DEFAULT_SIZE = 64  # of a user's own images; more makes a first search slow
_SIZE_SAMPLE = 50


def identify(data: DataConfig) -> Task:
    """Find the data's name, shape and number of classes, and fill in `data`'s defaults."""
    data = _with_folder(data)
    if (path := data.path) is None:
        if data.asks_for_a_table or data.class_level:
            raise ConfigError(("data",), "a table or a class level needs a data.path.")
        name = data.name or DEFAULT_DATASET
        data, facts = data.changed(name=name), DATASETS[name]
    else:
        try:
            data, facts = _identify_files(data)
        except ConfigError:
            raise
        except InputError as error:
            hint = "" if path.exists() else _did_they_mean_a_name(path.name)
            raise ConfigError(("data", "path"), f"{error}{hint}") from None
    if data.sample_rate is not None and facts.medium != "audio":
        raise ConfigError(("data", "sample_rate"), "is for recordings, and these are images.")
    filled = data.changed(
        image_size=data.image_size or facts.image_size,
        val_fraction=data.val_fraction or facts.val_fraction,
        fit=data.fit or ("whole" if facts.margin == 1 else "crop"),
        mirror=True if data.mirror is None and data.name and facts.flippable else data.mirror,
    )
    return Task(filled, facts)


def open_source(data: DataConfig) -> Source:
    """A named data set is downloaded, if it must be."""
    if data.path is None:
        name = data.name or DEFAULT_DATASET
        return (
            open_digits()
            if name == "digits"
            else open_path(downloaded(name), data.changed(name=name))
        )
    source = open_path(data.path, data)
    if data.merge_classes is False:
        return source
    return with_one_class_a_name(source, is_asked_for=bool(data.merge_classes))


def _identify_files(data: DataConfig) -> Task:
    source, given, choices = open_source(data), data.model_fields_set, list[str]()
    if source.group_columns and "group_column" not in given:
        data, source = _with_groups(data, source)
        choices.append(
            f"Samples with the same '{data.group_column}' stay in one split. "
            "To let them part, --set data.group_column=none."
        )
    if (
        source.medium == "audio"
        and "sample_rate" not in given
        and (rate := sample_rate_for(source))
    ):
        data = data.changed(sample_rate=rate)
        choices.append(
            f"Most of the sound lies above {DEFAULT_SAMPLE_RATE / 2000:g} kHz, "
            f"so it is kept with data.sample_rate={rate}."
        )
    name = data.name or source.name
    facts = DATASETS[name] if name else _facts_of(source, data)
    if facts.medium != source.medium:
        problem = f"{name} is {facts.medium} data, but {data.path} holds {source.medium} files."
        raise ConfigError(("data", "name"), problem)
    facts = replace(facts, classes=len(source.classes), choices=tuple(choices))
    return Task(data.changed(name=name), facts)


def _with_groups(data: DataConfig, source: Source) -> tuple[DataConfig, Source]:
    column, *others = source.group_columns
    if others:
        doubt = f"it is unclear which of {first_few(source.group_columns)} should stay in one split"
    else:
        grouped = open_source(data := data.changed(group_column=column))
        if (lost := len(source.items) - len(grouped.items)) <= 0:
            return data, grouped
        doubt = (
            f"'{column}' seems to group the samples, but {counted(lost, 'file')} would have none"
        )
    ways = (setting("group_column", each) for each in (column, "none"))
    raise ConfigError(("data", "group_column"), f"{doubt}. Choose with {', or '.join(ways)}.")


def _with_folder(data: DataConfig) -> DataConfig:
    """A table inside the data's folder is named from there, so that they can move together."""
    if data.labels is None or not data.labels.is_absolute():
        return data
    path = data.path or data.labels.parent
    is_inside = path.is_dir() and data.labels.is_relative_to(path)
    return data.changed(
        path=path, labels=data.labels.relative_to(path) if is_inside else data.labels
    )


def _facts_of(source: Source, data: DataConfig) -> DatasetFacts:
    if source.medium == "audio":
        return DATASETS["speech-commands"]
    if source.shape is not None:
        channels, *size = source.shape
        sizes = [tuple(size)]
    else:
        channels, sizes = 3, list(of_each_readable(width_and_height, source.examples(_SIZE_SAMPLE)))
    sides = list(map(min if data.fit == "crop" else max, sizes)) or [LARGEST_DEFAULT_SIZE]
    side = min(statistics.median_low(sides), LARGEST_DEFAULT_SIZE)
    return DatasetFacts(len(source.classes), side, channels)


def _did_they_mean_a_name(word: str) -> str:
    return f" Nor is it the name of a data set. {suggest(word, DATASETS)}"
