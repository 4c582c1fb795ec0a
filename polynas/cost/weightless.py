"""Builds a network without the memory or the time that its weights would take."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from polynas.config.families import InputShape, ModelConfig
from polynas.errors import ConfigError


def build_weightless(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build on the meta device, where tensors have shapes and no memory."""
    try:
        with torch.device("meta"), _SkipInitialisers(), warnings.catch_warnings(action="ignore"):
            # A builder that loads weights would be warned, for each, that they go nowhere.
            return config.build(shape, classes)
    except (NotImplementedError, RuntimeError, ConfigError):
        # A user's code may compute with real values as it builds.
        return config.build(shape, classes)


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
