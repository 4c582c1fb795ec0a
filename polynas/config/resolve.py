"""From what the user wrote to a whole config in canonical form."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polynas.config.baselines import Overrides, find_baseline
from polynas.config.datasets import DataConfig, Task, dataset_named
from polynas.config.document import Assignments, Document, is_range
from polynas.config.families import FAMILIES, ModelConfig, keys_of, parse_model
from polynas.config.identity import identifying_keys
from polynas.config.recipes import stacked, with_recipe
from polynas.config.train import TrainConfig
from polynas.config.values import Section, as_word, require_known_keys, require_mapping
from polynas.errors import ConfigError
from polynas.shipped import shipped_weights

CONFIG_KEYS = ("name", "base", "data", "model", "train")

_MAY_BE_PATHS = (
    *(("train", "start_from"), ("train", "teacher")),
    *(("data", "backbone"), ("data", "unlabelled")),
)
_NAMES_OF_OTHER_DATA_TOO = ("digits", "mnist")  # such a folder is taken for what it holds


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    train: TrainConfig

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Config":
        """Read back what `to_tree` wrote."""
        return cls(
            DataConfig.parse(tree["data"], ("data",)),
            parse_model(tree["model"]),
            TrainConfig.parse(tree["train"], ("train",)),
        )

    def to_tree(self) -> dict[str, Any]:
        sections = {"data": self.data, "model": self.model, "train": self.train}
        return {name: section.model_dump(mode="json") for name, section in sections.items()}

    @property
    def identity(self) -> str:
        """Equal for two configs of one search that would train the same thing."""
        tree = {
            "data": self.data.train_per_class,
            "model": identifying_keys(self.model, self.model.family),
            "train": identifying_keys(self.train, "train"),
        }
        return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()[:16]


def resolve(tree: dict[str, Any], task: Task, earlier: dict[str, Any] | None = None) -> Config:
    """Later wins: the recipe, the `base` or an `earlier` training's keys, then `tree` itself."""
    if "model" not in tree and "base" not in tree:
        raise ConfigError((), "give a 'model' section, or 'base:' and the name of a baseline.")
    own_model = dict(section(tree, "model"))
    layers = [Overrides(train=earlier or {})]
    if "base" in own_model:
        layers += find_baseline(own_model.pop("base"), ("model", "base")).layers(task.data.name)
    elif "base" in tree:
        layers += find_baseline(tree["base"], ("base",)).layers(task.data.name)
    layers.append(Overrides(model=own_model, train=section(tree, "train")))
    written = stacked([layer.train for layer in layers])
    if (
        as_word(written.get("start_from") or "none") != "none"
        and "lr" not in layers[0].train | layers[-1].train
    ):
        written.pop("lr", None)  # a base's rate is for starting from nothing
    # All are parsed before any is fitted to the data, so a misspelling is reported first.
    train = TrainConfig.parse(written, ("train",))
    own = DataConfig.parse(
        {k: section(tree, "data").get(k) for k in ("train_per_class", "mirror")}, ("data",)
    )
    # A recipe's or a base's flips are meant for other pictures, in which left and right are alike.
    asks_for_flips = "augment" in section(tree, "train") and "flip" in train.augment
    mirror = (asks_for_flips or task.data.mirror) if own.mirror is None else own.mirror
    data = task.data.changed(train_per_class=own.train_per_class, mirror=mirror)
    model = parse_model({key: value for layer in layers for key, value in layer.model.items()})
    if task.has_vectors and model.family != "head" and ":" not in model.family:
        problem = f"{model.family} takes pictures, and these are vectors. Use family: head."
        raise ConfigError(("model", "family"), problem)
    if data.unlabelled is not None and train.teacher is None:
        raise ConfigError(("data", "unlabelled"), "needs a train.teacher to label it.")
    model = model.canonical(task.input_shape)
    return Config(data, model, with_recipe(written, model, task._replace(data=data)))


def require_top_level_keys(tree: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in tree.keys() - known:
        schemas: list[tuple[str, type[Section]]] = [("train", TrainConfig), ("data", DataConfig)]
        for name, schema in schemas + [("model", keys_of(each)) for each in FAMILIES]:
            if key in schema.model_fields:
                raise ConfigError((key,), f"unknown key. Did you mean '{name}.{key}'?")
    require_known_keys(tree, known)


def section(tree: dict[str, Any], name: str) -> dict[str, Any]:
    return {} if tree.get(name) is None else require_mapping(tree[name], (name,))


def apply_flags(document: Document, data: str | Path | None, assignments: Assignments) -> None:
    """Fold `--data` and `--set` into a document, and make its data path absolute."""
    if isinstance(document.tree.get("data"), str):  # `data: cifar10`, as on the command line
        choice, origin = document.tree["data"], document.where(("data",))
        document.assign(("data",), {}, origin)
        _choose_data(document, choice, document.folder, origin)
    _anchor_path(document, document.folder)
    if data is not None:
        _choose_data(document, data, Path.cwd(), "--data")
    document.assign_all(assignments)
    _anchor_path(document, Path.cwd())


def requested_data(tree: dict[str, Any]) -> DataConfig:
    """The data that every trial shares."""
    shared = {k: v for k, v in section(tree, "data").items() if k != "train_per_class"}
    for key, value in shared.items():
        if key == "values" or is_range(value, ("data", key)):
            raise ConfigError(("data", key), "only data.train_per_class can be searched.")
    return DataConfig.parse(shared, ("data",))


def _choose_data(document: Document, choice: str | Path, start: Path, origin: str) -> None:
    """A data set's name means a folder of that name, if there is one in `start`."""
    name = dataset_named(choice) if isinstance(choice, str) else None
    is_a_path = name is None or _may_hold_data(start / choice)
    if is_a_path and name in _NAMES_OF_OTHER_DATA_TOO:
        name = None
    # The file's own name goes too: it would impose its size and recipe on other images.
    document.assign(("data", "name"), name, origin)
    document.assign(("data", "path"), str(choice) if is_a_path else None, origin)


def _may_hold_data(folder: Path) -> bool:
    """Someone may have named a run folder or a bundle after their data."""
    names = {each.name for each in folder.glob("*")}
    return bool(names) and names.isdisjoint(
        ("study.db", "study.json", "model.safetensors", "train.log")
    )


def _anchor_path(document: Document, folder: Path) -> None:
    with document.locating():
        data = section(document.tree, "data")
    if isinstance(data.get("path"), str | int):
        data["path"] = str((folder / Path(str(data["path"])).expanduser()).resolve())
    labels = data.get("labels")  # one that is not here is looked for in the data's folder
    if isinstance(labels, str) and (table := folder / Path(labels).expanduser()).is_file():
        data["labels"] = str(table.resolve())
    baselines = document.tree.get("baselines")
    for tree in (document.tree, *(baselines if isinstance(baselines, list) else ())):
        if isinstance(tree, dict):
            anchor_helpers(tree, folder)


def anchor_helpers(tree: dict[str, Any], folder: Path) -> None:
    """Make the paths of a teacher, a start and the like absolute, since workers run elsewhere."""
    for name, key in _MAY_BE_PATHS:
        if isinstance(keys := tree.get(name), dict) and key in keys:
            keys[key] = _anchored(keys[key], folder, may_be_a_name=key in ("teacher", "backbone"))


def _anchored(node: Any, folder: Path, *, may_be_a_name: bool) -> Any:
    """A path, or a choice among paths."""
    if isinstance(node, dict) and isinstance(node.get("values"), list):
        options = (_anchored(each, folder, may_be_a_name=may_be_a_name) for each in node["values"])
        return node | {"values": list(options)}
    if not isinstance(node, str) or as_word(node) == "none":
        return node
    path, is_a_name = folder / Path(node).expanduser(), may_be_a_name or node in shipped_weights()
    return str(path.resolve()) if path.exists() or not is_a_name else node
