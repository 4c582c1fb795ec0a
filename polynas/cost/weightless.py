"""Builds a network without the memory or the time that its weights would take."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from polynas.config.families import InputShape, ModelConfig
from polynas.cost.spelling import NeedsValuesError
from polynas.cost.trace import trace
from polynas.errors import ConfigError, InputError

_STATISTICS = ("running_", "num_batches")


def build_weightless(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build on the meta device, where tensors have shapes and no memory."""
    try:
        with torch.device("meta"), _SkipInitialisers(), warnings.catch_warnings(action="ignore"):
            # A builder that loads weights would be warned, for each, that they go nowhere.
            network = config.build(shape, classes)
        if config.users_code and any(map(_has_constants, network.modules())):
            with suppress(InputError):  # whoever traces it next reports that
                trace(network, shape)
        return network
    except (NotImplementedError, RuntimeError, ConfigError, NeedsValuesError):
        # A user's code may compute with real values.
        return config.build(shape, classes)


def _has_constants(layer: nn.Module) -> bool:
    own = [x for name, x in layer.named_buffers(recurse=False) if not name.startswith(_STATISTICS)]
    return any(isinstance(each, torch.Tensor) for each in (*own, *vars(layer).values()))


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
