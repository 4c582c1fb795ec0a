"""What a network costs, read from one traced inference."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from polynas.config.families.base import InputShape, ModelConfig
from polynas.cost.algebra import degree_of, multiply_adds, only_adds_and_multiplies
from polynas.cost.trace import Graph, trace
from polynas.errors import CombinationError, InputError
from polynas.models import build_network

MAX_PARAMS = 2_000_000_000


@dataclass(frozen=True)
class Costs:
    params: int
    """Trainable parameters."""
    flops: int
    """Multiply-adds in convolutions and linear layers, for one input."""
    log2_degree: float | None
    """Of the network's polynomial; None if it has ReLU or another such function."""
    he_compatible: bool
    """Whether inference only adds and multiplies."""


def measure(module: nn.Module, input_shape: Sequence[int]) -> Costs:
    """Cost `module` for one input of `input_shape`, which has no batch dimension.

    No arithmetic is done, and the module is left as it was.
    """
    return _costs(trace(module, input_shape), count_params(module))


def _costs(graph: Graph, params: int) -> Costs:
    degree = degree_of(graph)
    return Costs(
        params=params,
        flops=sum(map(multiply_adds, graph.nodes)),
        log2_degree=math.log2(degree) if degree else None,
        he_compatible=only_adds_and_multiplies(graph),
    )


def count_params(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters() if each.requires_grad)


def costs_of(config: ModelConfig, shape: InputShape, classes: int) -> Costs:
    """Cost a canonical config, and refuse one that could not be trained."""
    network = build_weightless(config, shape, classes)
    if (params := count_params(network)) > MAX_PARAMS:
        problem = f"has {params:,} parameters; the limit is {MAX_PARAMS:,}."
        raise CombinationError(("model",), problem)
    try:
        graph = trace(network, shape)
    except InputError as error:
        raise CombinationError(("model",), str(error)) from error
    if (shapes := [node.shape for node in graph.outputs]) != [(1, classes)]:
        problem = f"must return one tensor of logits, here of shape (1, {classes}), not {shapes}."
        raise CombinationError(("model",), problem)
    return _costs(graph, params)


def build_weightless(config: ModelConfig, shape: InputShape, classes: int) -> nn.Module:
    """Build on the meta device, where tensors have shapes and no memory."""
    try:
        with torch.device("meta"), _SkipInitialisers():
            return build_network(config, shape, classes)
    except (NotImplementedError, RuntimeError):
        # A user's builder may compute with real values as it builds.
        return build_network(config, shape, classes)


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
