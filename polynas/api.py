"""What `import polynas` offers, and the one place that reads a MODEL argument."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from polynas.bundle import Bundle, is_description
from polynas.config.baselines import Baseline, PerData, baseline_names, find_baseline
from polynas.config.datasets import (
    DATASETS,
    DEFAULT_SAMPLE_RATE,
    LAYOUT_KEYS,
    DataConfig,
    DatasetFacts,
    Task,
)
from polynas.config.document import Document, is_range
from polynas.config.recipes import FINE_TUNING_RATES, chosen_keys
from polynas.config.resolve import (
    CONFIG_KEYS,
    Config,
    apply_flags,
    requested_data,
    require_top_level_keys,
    resolve,
    section,
)
from polynas.config.values import as_word, require_known_keys
from polynas.cost.figures import Costs
from polynas.costing import costs_of, measure
from polynas.data.identification import identify
from polynas.errors import ConfigError, InputError, KeyPath, suggest
from polynas.models.imported import look_for_users_code_in
from polynas.models.users_block import BlockSpec
from polynas.shipped import find_file, find_weights, shipped_weights
from polynas.upgrades import EARLIER_FINE_TUNING_RATES

__all__ = ["BlockSpec", "Costs", "build_model", "load_model", "measure"]

Model = str | Path | Mapping[str, Any]


class OpenedModel(NamedTuple):
    config: Config
    task: Task
    costs: Costs
    baseline: Baseline | None  # if MODEL named one
    bundle: Bundle | None  # if MODEL was one
    document: Document


def build_model(
    model: Model, *, data: str | Path | None = None, trust_builder: bool = False
) -> nn.Module:
    """Build an untrained network from a baseline's name, a config (file or mapping) or a bundle.

    `data`, a data set's name or a path, sets the input shape and the number of classes.
    """
    opened = open_model(model, data, trust_builder=trust_builder)
    return opened.config.model.build(opened.task.input_shape, opened.task.facts.classes)


def load_model(bundle: str | Path, *, trust_builder: bool = False) -> nn.Module:
    """Load a bundle's trained network, in eval mode.

    A bundle with a user's own builder or block imports that code, so it needs `trust_builder`.
    """
    return open_bundle(Path(bundle).expanduser(), trust_builder=trust_builder)[1]


def open_bundle(folder: Path, *, trust_builder: bool = False) -> tuple[Bundle, nn.Module]:
    look_for_users_code_in([Path.cwd()] if trust_builder else [])
    bundle = Bundle.read(folder, trust_builder=trust_builder)
    return bundle, bundle.load_network(folder)


def task_for(bundle: Bundle, data: str | Path | None, assignments: Sequence[str] = ()) -> Task:
    """`data`, or else the bundle's own, at the size and with the split that it was trained with."""

    def task_with(keys: DataConfig) -> Task:
        keys = keys.with_defaults("backbone", "unlabelled")  # the bundle pins the one
        document = Document.of({"data": keys.model_dump(mode="json")}, "the bundle")
        apply_flags(document, data, assignments)
        with document.locating():
            require_known_keys(document.tree, ("data",))
            require_known_keys(
                section(changes.tree, "data"), (*LAYOUT_KEYS, "score_copies"), ("data",)
            )
            return _as_input_to(bundle, identify(requested_data(document.tree)))

    own, changes = bundle.config.data, Document({}, "--set")
    changes.assign_all(assignments)
    if data is not None and own != own.with_defaults(*LAYOUT_KEYS):
        with suppress(InputError):  # other data may be laid out in the same way, or in another
            if not (own.labels and own.labels.is_absolute()):
                return task_with(own)
        own = own.with_defaults(*LAYOUT_KEYS)
    return task_with(own)


def open_model(
    model: Model,
    data: str | Path | None = None,
    assignments: Sequence[str] = (),
    *,
    trust_builder: bool = False,
    needs_data: bool = False,
    fine_tune: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> OpenedModel:
    """`defaults` are for the dotted keys that the user leaves out."""
    if is_shipped := fine_tune and str(model) in shipped_weights():
        if (weights := find_weights(Path(str(model)))).is_file():
            raise InputError(
                f"{model} has no one size. Give a model --set train.start_from={model}."
            )
        model = weights
    document, baseline, bundle = _read(model, trust_builder)
    look_for_users_code_in([document.folder, Path.cwd()])
    written = dict(document.tree["data"]) if bundle else None
    if bundle and data is not None:
        kept = ("backbone", "image_size") if bundle.backbone else ()  # they are the model's
        document.assign(("data",), {key: document.tree["data"][key] for key in kept}, "--data")
    if fine_tune:
        _start_from_weights(document, bundle, model)
    apply_flags(document, data, assignments)
    document.fill_in(defaults or {})
    with document.locating():
        _refuse_ranges(document.tree, ())
        is_baseline_file = "paper" in document.tree  # or an edited copy of one
        extra_keys = Baseline.model_fields if is_baseline_file else ()
        require_top_level_keys(document.tree, (*CONFIG_KEYS, *extra_keys))
        if bundle and not needs_data and document.tree["data"] == written:
            task = _stored_task(bundle)
        elif bundle and fine_tune:
            task = _task_to_tune_on(requested_data(document.tree), bundle)
        else:
            task = _task_of(requested_data(document.tree), baseline)
        if is_baseline_file:
            _apply_per_data(document, task, assignments)
        earlier = chosen_keys(bundle.config.train, bundle.config.model, task) if bundle else None
        if earlier and fine_tune:
            del earlier["teacher"]  # which knew the earlier data
            if is_shipped:
                del earlier["batch_size"]  # which suited a GPU and 50,000 images
        config = resolve(document.tree, task, earlier)
        if fine_tune and "lr" not in section(document.tree, "train"):
            rates = EARLIER_FINE_TUNING_RATES if defaults else FINE_TUNING_RATES
            rate = min(config.train.lr, rates[config.train.optimizer])
            config = dataclasses.replace(config, train=config.train.changed(lr=rate))
        costs = costs_of(config.model, task.input_shape, task.facts.classes)
    return OpenedModel(config, task, costs, baseline, bundle, document)


def _read(model: Model, trust_builder: bool) -> tuple[Document, Baseline | None, Bundle | None]:
    if isinstance(model, Mapping):
        return Document.of(model, "the config"), None, None
    if isinstance(model, str) and as_word(model) in baseline_names():
        return Document.of({"base": model}, model), find_baseline(model), None
    path = Path(model).expanduser()
    if path.is_dir() or is_description(path):
        read = Bundle.read if path.is_dir() else Bundle.read_description
        bundle = read(path, trust_builder=trust_builder)
        return Document.of(bundle.config.to_tree() | {"train": {}}, str(model)), None, bundle
    if (file := find_file(path)) is not None:
        return Document.read(file, str(model)), None, None
    hint = suggest(path.stem, baseline_names())
    raise InputError(f"'{model}' is not a baseline, a config file or a bundle. {hint}")


def _task_of(asked: DataConfig, baseline: Baseline | None) -> Task:
    """A baseline's own data set is the default, and only that is split in the baseline's way."""
    own = baseline.data if baseline else DataConfig()
    is_chosen = asked.name or asked.path or asked.labels
    task = identify(asked if is_chosen else asked.changed(name=own.name))
    if task.data.name == own.name and own.val_fraction and not asked.val_fraction:
        return task._replace(data=task.data.changed(val_fraction=own.val_fraction))
    return task


def _task_to_tune_on(asked: DataConfig, bundle: Bundle) -> Task:
    """The bundle brings its backbone. If it knew only 8 bits, deeper images get their own scale."""
    task = _as_input_to(bundle, _task_of(asked.with_defaults("backbone"), None))
    facts = dataclasses.replace(task.facts, value_range=task.facts.value_range or "measured")
    return Task(task.data.changed(backbone=asked.backbone), facts)


def _apply_per_data(document: Document, task: Task, assignments: Sequence[str]) -> None:
    per_data = PerData.parse({"per_data": document.tree.get("per_data", {})})
    for name, values in per_data.overrides_for(task.data.name).model_dump().items():
        for key, value in values.items():
            document.assign((name, key), value, document.where(("per_data",)))
    document.assign_all(assignments)  # again, since flags win


def _start_from_weights(document: Document, bundle: Bundle | None, model: Model) -> None:
    if bundle is None or not Path(str(model)).expanduser().is_dir():
        raise InputError(f"--fine-tune needs a bundle, and {model} has no weights.")
    document.assign(("data", "image_size"), bundle.input_shape.height, "--fine-tune")
    for key in (("train", "teacher"), ("train", "start_from"), ("data", "unlabelled")):
        document.assign(key, None, "--fine-tune")  # they were for its own data
    document.assign(("data", "backbone"), bundle.config.data.backbone, "--fine-tune")
    document.assign(("data", "standardize"), bundle.preprocessing.standardize, "--fine-tune")


def _as_input_to(bundle: Bundle, task: Task) -> Task:
    """The same data, decoded as the bundle's was."""
    preprocessing = bundle.preprocessing
    if task.facts.medium == "vector" and task.facts.channels != bundle.input_shape.channels:
        raise InputError(
            f"the model takes {bundle.input_shape}, and {task.label} has {task.sample_shape}."
        )
    if task.facts.medium != preprocessing.medium:
        raise InputError(
            f"the model takes {preprocessing.medium} files, but {task.label} has "
            f"{task.facts.medium} ones."
        )
    margin = preprocessing.resize / preprocessing.crop
    facts = dataclasses.replace(
        task.facts,
        channels=bundle.input_shape.channels,
        backbone=bundle.backbone,
        margin=margin,
        value_range=preprocessing.value_range,
    )
    is_usual = preprocessing.sample_rate == (task.data.sample_rate or DEFAULT_SAMPLE_RATE)
    data = task.data if is_usual else task.data.changed(sample_rate=preprocessing.sample_rate)
    return Task(data, facts)


def _stored_task(bundle: Bundle) -> Task:
    """A bundle knows its input and classes, so its data need not be on this machine."""
    channels, size, _ = bundle.input_shape
    facts = DatasetFacts(len(bundle.classes), size, channels, bundle.preprocessing.medium)
    known = DATASETS.get(bundle.config.data.name or "", facts)
    facts = dataclasses.replace(
        facts, recipe=known.recipe, flippable=known.flippable, backbone=bundle.backbone
    )
    return Task(bundle.config.data, facts)


def _refuse_ranges(node: Any, at: KeyPath) -> None:
    if is_range(node, at) or at in (("search",), ("objectives",)):
        raise ConfigError(at, "belongs in a search space, and this command takes one model.")
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            _refuse_ranges(child, (*at, key))
