"""Compiles a trained module: traces it, records its ranges, and chooses the parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from polynas.cost.trace import inference, input_like, trace
from polynas.errors import InputError
from polynas.he.backbone import ClientBackbone
from polynas.he.batching import batch_plan
from polynas.he.compiler.circuit import Step, evaluate, steps_to
from polynas.he.compiler.lowering import UnencryptableError, lower
from polynas.he.compiler.maps import Floats
from polynas.he.compiler.noise import noisy_outputs
from polynas.he.compiler.parameters import MAX_DEPTH, Parameters, parameters_for
from polynas.he.compiler.plan import Plan
from polynas.he.compiler.ranges import normalise, normalise_features
from polynas.he.interface import Batching, Interface, Port
from polynas.he.program import Program, container_of

# Room over the examples' largest output. Polynomials have outliers a hundred times the rest.
_HEADROOM = 1000
_LEAST_HEADROOM = 4
# Over the usual output. Room costs every input precision, so a wild example must not set it.
_MOST_HEADROOM, _USUAL_SHARE = 1e5, 0.9
_EXAMPLES_FOR_INNER_RANGES = 16  # these set only the precision, and are slow to compute
_EXAMPLES_FOR_NOISE = 8
_LARGEST_ERROR = 0.01  # of an input's largest output. It would change about one answer in 200.
_BATCH = 128


def compile(module: nn.Module, examples: Tensor | ArrayLike) -> Program:
    """Compile `module`'s inference. `examples` is a batch of typical inputs, for value ranges."""
    return compile_with(module, examples)


def compile_with(
    module: nn.Module,
    examples: Tensor | ArrayLike,
    *,
    preprocessing: dict[str, Any] | None = None,
    class_names: tuple[str, ...] | None = None,
    logit_limit: float | None = None,
    backbone: ClientBackbone | None = None,
    merge: bool = True,
    parameters: Parameters | None = None,
) -> Program:
    """`compile`, with what a bundle adds and what benchmarks vary."""
    batch = as_batch(examples)
    if parameters is None:
        require_encryptable(module, batch.shape[1:])
    graph = trace(module, batch.shape[1:], dict(module.named_modules()))
    steps = steps_to(lower(graph, weightless=False, merge=merge))
    if parameters is None:
        _require_shallow(steps[-1].depth)
    parameters = parameters or parameters_for(steps)

    peaks = plain_outputs(module, batch).abs().amax(dim=1).double().numpy()
    # In a deep network, a rare outlier overflows even in the clear.
    if (is_finite := np.isfinite(peaks)).mean() < _USUAL_SHARE:
        raise InputError("the network's output is not finite on these examples.")
    batch, peaks = batch[torch.from_numpy(is_finite)], peaks[is_finite]
    usual = np.quantile(peaks, _USUAL_SHARE, method="lower") or np.inf
    largest = float(min(peaks.max(), usual * _MOST_HEADROOM / _HEADROOM))
    sizes = _typical_sizes(steps, module, batch[:_EXAMPLES_FOR_INNER_RANGES])
    sizes[steps[-1]] = max(sizes[steps[-1]], largest * _HEADROOM / parameters.largest_result)
    units = normalise(steps, sizes)
    if units[steps[-1]] * parameters.largest_result < largest * _LEAST_HEADROOM:
        raise UnencryptableError(
            f"the output reaches {largest:.3g}. Scale it down by a last layer."
        )

    units_in, units_out = units[steps[0]], units[steps[-1]]
    # A backbone's small features are nearly dead ones, which another picture may wake.
    own = () if backbone else normalise_features(steps, units_in, batch.double().numpy())
    plan = Plan.of(steps, parameters.ring_degree)
    port = Port(tuple(batch.shape[1:]), plan.ends[0], units_in, own)
    tried = batch[:_EXAMPLES_FOR_NOISE]
    noisy = units_out * noisy_outputs(plan, parameters, tried.double().numpy() / port.units)
    _require_precise(noisy, plain_outputs(module, tried).double().numpy(), plan.depth)
    plans, batching = [(plan, container_of(plan))], None
    if found := batch_plan(steps, plan):
        wide, fewest = found
        plans.append((wide, stored := container_of(wide)))
        batching = Batching(stored.digest(), wide.lanes, fewest, wide.keys, *wide.ends)
    output_shape = graph.outputs[0].shape
    interface = Interface.of(
        program_sha256=plans[0][1].digest(),
        parameters=parameters,
        rotations=plan.keys,
        input=port,
        output=Port(output_shape[output_shape[:1] == (1,) :], plan.ends[1], units_out),
        preprocessing=preprocessing,
        class_names=class_names,
        logit_limit=logit_limit,
        backbone_sha256=backbone and backbone.container.digest(),
        batching=batching,
    )
    return Program(plans, interface, backbone)


def require_encryptable(module: nn.Module, input_shape: Sequence[int]) -> None:
    graph = trace(module, input_shape, dict(module.named_modules()))
    _require_shallow(lower(graph, weightless=True).depth)


def _require_shallow(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnencryptableError(
            f"the network is too deep to run: it needs {depth} levels, and SEAL has "
            f"{MAX_DEPTH} at 128-bit security. Use fewer blocks, or blocks of lower degree."
        )


def _require_precise(noisy: Floats, exact: Floats, depth: int) -> None:
    errors = np.sqrt(np.mean((noisy - exact) ** 2, axis=1))
    error, size = np.median(np.nan_to_num(errors, nan=np.inf)), np.median(np.abs(exact).max(axis=1))
    if size and error > _LARGEST_ERROR * size:
        raise UnencryptableError(
            f"the network would be too imprecise: with the noise of encryption at {depth} levels, "
            f"its outputs of about {size:.2g} are off by {error:.2g}. Use fewer levels, and "
            "BatchNorm between its products."
        )


def as_batch(inputs: Tensor | ArrayLike) -> Tensor:
    try:
        batch = inputs if isinstance(inputs, Tensor) else torch.tensor(np.asarray(inputs, float))
    except (TypeError, ValueError):
        raise InputError(f"expected one tensor of inputs, not a {type(inputs).__name__}.") from None
    if batch.ndim < 2 or not batch.numel():
        raise InputError(f"expected a batch of inputs, not a tensor of shape {tuple(batch.shape)}.")
    return batch.detach().cpu()


def plain_outputs(module: nn.Module, batch: Tensor) -> Tensor:
    with inference(module):
        inputs = (part.to(input_like(module), copy=True) for part in batch.split(_BATCH))
        parts = [tree_leaves(module(each))[0] for each in inputs]
    return torch.cat([each.cpu().flatten() for each in parts]).reshape(len(batch), -1)


def _typical_sizes(steps: list[Step], module: nn.Module, batch: Tensor) -> dict[Step, float]:
    """Each step's root mean square. It also proves that the circuit computes the network."""
    sizes, tolerance = [], torch.finfo(input_like(module).dtype).eps ** (1 / 3)
    for image in batch.double():
        values = evaluate(steps, image.numpy())
        expected = plain_outputs(module, image[None]).double().numpy().ravel()
        error = np.abs(values[steps[-1]].ravel() - expected).max()
        if error > tolerance * (1 + np.abs(expected).max()):
            raise UnencryptableError(
                "the traced network does not give the module's own output. Does it write in "
                "place to a slice or a view, round, or draw random numbers in eval mode?"
            )
        sizes.append([np.sqrt(np.mean(values[step] ** 2)) for step in steps])
    return dict(zip(steps, np.median(sizes, axis=0).tolist(), strict=True))
