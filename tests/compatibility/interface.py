"""Everything that users' programs may name, as one sorted list of lines."""

import dataclasses
import inspect
import json
import typing

import typer

import polynas
import search
from polynas.config.baselines import baseline_names
from polynas.config.datasets import DATASETS
from search.cli import app
from search.space.schema import space_schema
from search.views.table import tabulate


def public_interface():
    lines = [
        *_commands(typer.main.get_command(app), "polynas"),
        *(line for module in (polynas, polynas.he, search) for line in _names(module)),
        *_keys(schema := space_schema(), ""),
        *(line for name, each in schema["definitions"].items() for line in _keys(each, name)),
        *(f"baseline {name}" for name in baseline_names()),
        *(f"data {name}" for name in DATASETS),
        *(f"column {name}" for name in tabulate([], [])[0]),
    ]
    return sorted(set(lines))


def _commands(command, name):
    yield f"command {name}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"command {name} argument {n}" for n, _ in enumerate(arguments, start=1))
    for option in (each for each in command.params if each not in arguments):
        choices = typing.get_args(option.type_descriptor.annotation)
        choices = [each for each in choices if isinstance(each, str)]
        for flag in option.opts:
            yield f"command {name} {flag}"
            yield from (f"command {name} {flag} {x}" for x in choices)
    yield from (f"required {name} {x.name}" for x in command.params if x.required)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _names(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        yield f"python {path}"
        if inspect.isfunction(value) or name in ("Client", "Server"):  # users construct no others
            yield from _parameters(value, path)
        if inspect.isclass(value) and not issubclass(value, Exception):
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            for member in (x for x in (*dir(value), *(f.name for f in fields)) if x[0] != "_"):
                yield f"python {path}.{member}"
                if inspect.isroutine(method := getattr(value, member, None)):
                    yield from _parameters(method, f"{path}.{member}")


def _parameters(function, path):
    parameters = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    for place, each in enumerate(parameters, start=1):
        yield f"python {path}({each.name})"
        if each.kind != each.KEYWORD_ONLY:
            yield f"python {path}({each.name}) at {place}"
        if each.default is each.empty:
            yield f"required {path}({each.name})"


def _keys(schema, name):
    for option in schema.get("anyOf", ()):
        yield from _keys(option, name)
    for key, inner in schema.get("properties", {}).items():
        if "values" not in schema["properties"]:  # a range has the same keys everywhere
            yield f"key {(path := f'{name}.{key}'.lstrip('.'))}"
            yield from _keys(inner, path)
    words = schema.get("enum", ()) if name not in ("model.base", "data", "data.name") else ()
    yield from (f"key {name}: {json.dumps(word)}" for word in words)
