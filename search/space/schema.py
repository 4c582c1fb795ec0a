"""The JSON Schema of a space file, from which editors complete keys and values.

`make schema` writes it to spaces/. It knows each value's usual spelling; polynas takes more.
"""

import json
from typing import Any

from polynas.config.baselines import baseline_names
from polynas.config.datasets import DATASETS, DataConfig
from polynas.config.families import FAMILIES, keys_of
from polynas.config.train import TrainConfig
from polynas.config.values import Section
from search.space.goals import AUTO, METRICS, RUNNABLE, SearchSettings

Schema = dict[str, Any]

_NUMBER: Schema = {"type": ["number", "string"]}  # such as 12M
_RANGE = {"min": _NUMBER, "max": _NUMBER, "step": _NUMBER, "log": {"type": "boolean"}}


def space_schema() -> Schema:
    model = {"base": _words(baseline_names())}
    for family in map(keys_of, FAMILIES):
        for key, value in _keys_of(family).items():
            model[key] = _either(model[key], value) if key in model else value
    model["family"] = _words(FAMILIES)
    train, data = _keys_of(TrainConfig), _keys_of(DataConfig) | {"name": _words(DATASETS)}
    searched = {f"model.{k}": x for k, x in model.items()} | {
        f"train.{k}": x for k, x in train.items()
    }
    searched["data.train_per_class"] = data["train_per_class"]
    own_builder = {
        "type": "object",
        "properties": {"family": {"pattern": ":"}},
        "required": ["family"],
    }
    sections = {
        "model": _either(_mapping({key: _named(f"model.{key}") for key in model}), own_builder),
        "train": _mapping({key: _named(f"train.{key}") for key in train}),
    }
    config = {"name": {}, "base": _named("model.base"), **{key: _named(key) for key in sections}}
    bounds = _mapping({"min": _NUMBER, "max": _NUMBER})
    top = config | {
        "data": _either(
            _either(_words(DATASETS), {"type": "string"}),
            _mapping(data | {"train_per_class": _named("data.train_per_class")}),
        ),
        "objectives": {
            "type": "array",
            "items": _words(x for x in (AUTO, *METRICS) if x != RUNNABLE),
        },
        "constraints": _mapping(dict.fromkeys(METRICS, bounds) | {RUNNABLE: {"const": True}}),
        "baselines": {
            "type": "array",
            "items": _either(_words(baseline_names()), _mapping(config)),
        },
        "search": _mapping(_keys_of(SearchSettings)),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A polynas search space",
        **_mapping(top),
        "definitions": {name: _searchable(name, x) for name, x in (searched | sections).items()},
    }


def schema_text() -> str:
    """A line for each key, which keeps the file short and its changes readable."""
    schema = space_schema()

    def lines(mapping: Schema, indent: str) -> str:
        def text(key: str, value: Any) -> str:
            is_long = mapping is schema and key in ("properties", "definitions")
            return lines(value, indent + "  ") if is_long else json.dumps(value)

        entries = (f'{indent}  "{key}": {text(key, value)}' for key, value in mapping.items())
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"

    return lines(schema, "")


def _keys_of(section: type[Section]) -> dict[str, Schema]:
    return {key: _plain(each) for key, each in section.model_json_schema()["properties"].items()}


def _plain(schema: Schema) -> Schema:
    """One value. Of a list, one item, since `_searchable` allows lists of anything."""
    if "anyOf" in schema:
        return {"anyOf": list(map(_plain, schema["anyOf"]))}
    if "items" in schema:
        return _plain(schema["items"])
    if schema["type"] in ("number", "integer"):
        return _NUMBER
    return {
        key: schema[key]
        for key in ("type", "enum", "const", "pattern", "required")
        if key in schema
    }


def _searchable(name: str, fixed: Schema) -> Schema:
    many = {"type": "array", "items": _named(name)}
    drawn = _mapping({"values": many, **_RANGE, "length": {"type": "integer"}})
    return {"anyOf": [fixed, drawn, many]}


def _either(first: Schema, second: Schema) -> Schema:
    options = first.get("anyOf", [first])
    return first if second in options else {"anyOf": [*options, second]}


def _mapping(properties: dict[str, Any]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _words(words: Any) -> Schema:
    return {"enum": list(words)}


def _named(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


if __name__ == "__main__":
    print(schema_text())
