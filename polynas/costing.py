"""What a network costs, read from one traced inference."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from polynas.config.families import InputShape, ModelConfig
from polynas.cost.algebra import degree_of, first_non_polynomial
from polynas.cost.figures import Costs
from polynas.cost.flops import multiply_adds
from polynas.cost.layers import count_params
from polynas.cost.trace import Graph, trace
from polynas.cost.weightless import build_weightless
from polynas.errors import CombinationError, ConfigError, InputError
from polynas.he.compiler.circuit import steps_to
from polynas.he.compiler.lowering import UnencryptableError, lower
from polynas.he.compiler.parameters import MAX_DEPTH, PLANNING, Planning
from polynas.he.compiler.plan import Plan
from polynas.he.timing import OperationCosts, operation_costs
from polynas.rehearsal import rehearse_users_blocks

MAX_PARAMS = 2_000_000_000


def measure(module: nn.Module, input_shape: Sequence[int]) -> Costs:
    """Cost `module` for one input of `input_shape`, which has no batch dimension.

    No arithmetic is done, and the module is left as it was.
    """
    return _costs(trace(module, input_shape), count_params(module), operation_costs())


def _costs(graph: Graph, params: int, he_costs: OperationCosts | None) -> Costs:
    degree = degree_of(graph)
    costs = Costs(
        params=params,
        flops=sum(map(multiply_adds, graph.nodes)),
        log2_degree=math.log2(degree) if degree else None,
        he_compatible=first_non_polynomial(graph) is None,
    )
    if he_costs is None or (plan := plan_of(graph, he_costs.planning)) is None:
        return costs
    seconds, fits = he_costs.seconds_for(plan), plan.depth <= MAX_DEPTH
    return replace(costs, he_depth=plan.depth, he_seconds=seconds, he_runnable=fits)


def plan_of(graph: Graph, planning: Planning = PLANNING, *, merge: bool = True) -> Plan | None:
    """The encrypted program without its weights, if the network can be encrypted."""
    try:
        output = lower(graph, weightless=True, merge=merge)
    except UnencryptableError:
        return None
    return Plan.of(steps_to(output), planning.ring_for(output.depth), planning)


def costs_of(
    config: ModelConfig,
    shape: InputShape,
    classes: int,
    *,
    encrypted: bool = True,
    he_costs: OperationCosts | None = None,
) -> Costs:
    """Cost a canonical config, and refuse one that could not be trained.

    Without `encrypted` it leaves out the encrypted costs, which take most of the time.
    """
    network = build_weightless(config, shape, classes)
    if (params := count_params(network)) > MAX_PARAMS:
        problem = f"has {params:,} parameters; the limit is {MAX_PARAMS:,}."
        raise CombinationError(("model",), problem)
    rehearse_users_blocks(network)
    try:
        graph = trace(network, shape)
    except ConfigError:
        raise
    except InputError as error:
        raise CombinationError(("model",), str(error)) from error
    if (shapes := [node.shape for node in graph.outputs]) != [(1, classes)]:
        problem = f"must return one tensor of logits, here of shape (1, {classes}), not {shapes}."
        raise CombinationError(("model",), problem)
    return _costs(graph, params, (he_costs or operation_costs()) if encrypted else None)
