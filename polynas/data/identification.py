"""Finds what the data is, and the keys that suit it. That is cheap, and fetches nothing."""

import statistics
from dataclasses import replace

from polynas.charsets import is_an_encoding
from polynas.config.datasets import DATASETS, DEFAULT_SAMPLE_RATE, DataConfig, DatasetFacts, Task
from polynas.data.classes import with_one_class_a_name
from polynas.data.decoding import of_each_readable, sample_rate_for
from polynas.data.download import downloaded
from polynas.data.groups import suited_grouping, with_groups
from polynas.data.images import width_and_height
from polynas.data.layouts import open_path
from polynas.data.layouts.arrays import open_digits
from polynas.data.manifest import Manifest
from polynas.data.packed import with_packed_samples
from polynas.data.questions import QuestionError, setting
from polynas.errors import ConfigError, InputError, suggest

DEFAULT_DATASET = "cifar10"
LARGEST_DEFAULT_SIZE = 64  # of a user's own images; more makes a first search slow
_SIZE_SAMPLE = 50


def identify(data: DataConfig) -> Task:
    """Find the data's name, shape and number of classes, and fill in `data`'s defaults."""
    data = _with_folder(data)
    if not is_an_encoding(data.encoding):
        problem = f"'{data.encoding}' is unknown. Write it as in windows-1250, gbk or shift_jis."
        raise ConfigError(("data", "encoding"), problem)
    if (path := data.path) is None:
        if data.asks_for_a_table or data.class_level or data.group_pattern:
            raise ConfigError(("data",), "a table, a class level or a pattern needs a data.path.")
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
    if facts.medium == "vector" and data.image_size not in (None, 1):
        raise ConfigError(("data", "image_size"), "is for images, and these are vectors.")
    if data.backbone is not None:
        facts = _with_backbone(data.backbone, data, facts)
    filled = data.changed(
        image_size=data.image_size or facts.image_size,
        val_fraction=data.val_fraction or facts.val_fraction,
        fit=data.fit or ("whole" if facts.margin == 1 else "crop"),
        mirror=True if data.mirror is None and data.name and facts.flippable else data.mirror,
    )
    return Task(filled, facts)


def _with_backbone(name: str, data: DataConfig, facts: DatasetFacts) -> DatasetFacts:
    from polynas.backbones import describe_backbone  # which imports torch

    if facts.medium != "image":
        raise ConfigError(("data", "backbone"), f"takes images, and this is {facts.medium} data.")
    if data.standardize == "image":
        raise ConfigError(("data", "standardize"), "must be 'dataset' for a backbone.")
    try:
        backbone = describe_backbone(name, data.image_size)
    except InputError as error:
        raise ConfigError(("data", "backbone"), str(error)) from None
    return replace(facts, backbone=backbone, image_size=backbone.side, channels=len(backbone.mean))


def open_manifest(data: DataConfig) -> Manifest:
    """A named data set is downloaded, if it must be."""
    return with_groups(_ungrouped(data), data)


def _ungrouped(data: DataConfig) -> Manifest:
    if data.path is None:
        name = data.name or DEFAULT_DATASET
        if name == "digits":
            return open_digits()
        return open_path(downloaded(name), data.changed(name=name))
    try:
        manifest = with_packed_samples(open_path(data.path, data), _ungrouped)
    except QuestionError as error:
        key, value = error.likeliest
        if not data.guess or getattr(data, key) == value:
            raise
        guessed = _ungrouped(data.changed(**{key: value}))
        return guessed.remarking(f"It is a guess that data.{key} is {value}.")
    if data.merge_classes is False:
        return manifest
    return with_one_class_a_name(manifest, is_asked_for=bool(data.merge_classes))


def _identify_files(data: DataConfig) -> Task:
    manifest, given, choices = _ungrouped(data), data.model_fields_set, list[str]()
    if grouping := suited_grouping(manifest, data):
        key, value = grouping
        data, where = data.changed(**{key: value}), " in their paths" * (key == "group_pattern")
        choices.append(
            f"Samples with the same '{value}'{where} stay in one split. "
            f"To let them part, {setting(key, 'none')}."
        )
    with_groups(manifest, data)  # to refuse them now, if they are wrong
    if (
        manifest.medium == "audio"
        and "sample_rate" not in given
        and (rate := sample_rate_for(manifest))
    ):
        data = data.changed(sample_rate=rate)
        choices.append(
            f"Most of the sound lies above {DEFAULT_SAMPLE_RATE / 2000:g} kHz, "
            f"so it is kept with data.sample_rate={rate}."
        )
    name = data.name or manifest.name
    facts = DATASETS[name] if name else _facts_of(manifest, data)
    if facts.medium != manifest.medium:
        problem = f"{name} is {facts.medium} data, but {data.path} holds {manifest.medium} files."
        raise ConfigError(("data", "name"), problem)
    facts = replace(facts, classes=len(manifest.classes), choices=tuple(choices))
    return Task(data.changed(name=name), facts)


def _with_folder(data: DataConfig) -> DataConfig:
    """A table inside the data's folder is named from there, so that they can move together."""
    if data.labels is None or not data.labels.is_absolute():
        return data
    path = data.path or data.labels.parent
    is_inside = path.is_dir() and data.labels.is_relative_to(path)
    return data.changed(
        path=path, labels=data.labels.relative_to(path) if is_inside else data.labels
    )


def _facts_of(manifest: Manifest, data: DataConfig) -> DatasetFacts:
    if manifest.medium == "audio":
        return DATASETS["speech-commands"]
    if manifest.medium == "vector" and manifest.shape is not None:
        return DatasetFacts(len(manifest.classes), 1, manifest.shape[0], "vector", flippable=False)
    if manifest.shape is not None:
        channels, *size = manifest.shape
        sizes = [tuple(size)]
    else:
        channels, sizes = (
            3,
            list(of_each_readable(width_and_height, manifest.examples(_SIZE_SAMPLE))),
        )
    sides = list(map(min if data.fit == "crop" else max, sizes)) or [LARGEST_DEFAULT_SIZE]
    side = min(statistics.median_low(sides), LARGEST_DEFAULT_SIZE)
    return DatasetFacts(len(manifest.classes), side, channels)


def _did_they_mean_a_name(word: str) -> str:
    return f" Nor is it the name of a data set. {suggest(word, DATASETS)}"
