"""Builds a network without the memory or the time that its weights would take."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from polynas.config.families import InputShape, ModelConfig
from polynas.cost.spelling import NeedsValuesError
from polynas.cost.trace import trace
from polynas.errors import ConfigError


def build_weightless(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build on the meta device, where tensors have shapes and no memory."""
    try:
        with torch.device("meta"), _SkipInitialisers(), warnings.catch_warnings(action="ignore"):
            # A builder that loads weights would be warned, for each, that they go nowhere.
            network = config.build(shape, classes)
        if not (config.users_code and _needs_values(network, shape)):
            return network
    except (NotImplementedError, RuntimeError, ConfigError):
        pass
    return config.build(shape, classes)  # a user's code may compute with real values


def _needs_values(network: nn.Module, shape: InputShape) -> bool:
    try:
        trace(network, shape)
    except Exception as error:  # whoever traces it next reports any other
        return isinstance(error, NeedsValuesError)
    return False


class _SkipInitialisers(TorchFunctionMode):
    """On the meta device they fill nothing, yet take most of the time to build."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
