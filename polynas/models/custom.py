"""Calls a user's own `builder(input_shape, num_classes, **keys)`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch import nn

from polynas.config.families.base import InputShape
from polynas.config.families.custom import CustomConfig
from polynas.errors import CombinationError, ConfigError, suggest

_FAMILY = ("model", "family")


def look_for_builders_in(folders: Iterable[str | Path]) -> None:
    """Last on the path, so that a user's `workers.py` cannot hide an installed package."""
    for folder in map(str, folders):
        if folder not in sys.path:
            sys.path.append(folder)


def build_custom(config: CustomConfig, shape: InputShape, classes: int) -> nn.Module:
    builder = _import_builder(config.family)
    _check_call(builder, config)
    try:
        network = builder(tuple(shape), classes, **config.options)
    except ValueError as error:
        # This is how a builder turns down a draw.
        raise CombinationError(_FAMILY, f"{config.family} refused its keys: {error}") from error
    if not isinstance(network, nn.Module):
        kind = type(network).__name__
        raise ConfigError(_FAMILY, f"{config.family} returned {kind}, not a torch.nn.Module.")
    if any(map(nn.parameter.is_lazy, network.parameters())):
        problem = f"{config.family} uses a lazy layer. Work out its size from input_shape instead."
        raise ConfigError(_FAMILY, problem)
    return network


def _import_builder(family: str) -> Callable[..., Any]:
    module_name, _, function = family.partition(":")
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ConfigError(
            _FAMILY,
            f"cannot import '{module_name}' ({error}). "
            "Put it beside this file or in the current folder, or install it.",
        ) from error
    functions = dict(inspect.getmembers(module, callable))
    if function not in functions:
        hint = suggest(function, functions)
        raise ConfigError(_FAMILY, f"'{module_name}' has no function '{function}'. {hint}")
    return functions[function]


def _check_call(builder: Callable[..., Any], config: CustomConfig) -> None:
    signature = inspect.signature(builder)
    keys = list(signature.parameters)[2:]
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        for key in config.options:
            if key not in keys:
                hint = suggest(key, keys) if keys else "It takes none."
                raise ConfigError(("model", key), f"{config.family} has no such key. {hint}")
    try:
        signature.bind(None, None, **config.options)
    except TypeError as error:
        raise ConfigError(
            _FAMILY, f"cannot call {config.family}(input_shape, num_classes, **keys): {error}."
        ) from None
