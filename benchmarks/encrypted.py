"""Encrypted latency, estimated and measured. The weights are random, which changes no time.

`estimates` calibrates, and then runs five unlike networks. `merging` compares HEMET's networks
with and without coefficient merging, and takes about 18 GiB.
"""

import argparse
import json
from typing import Any

import torch
from torch import nn

import polynas
from polynas import he
from polynas.cost.trace import trace
from polynas.he.calibration import measure_operations
from polynas.he.compilation import compile_with
from polynas.he.compiler.parameters import MAX_DEPTH, MODULUS_BITS, Parameters
from polynas.he.timing import estimate_seconds
from polynas.metrics import plan_of

_POLYNET = {"he": True, "init": "torch", "alpha": 0.1, "pool": "none"}
_CCP = _POLYNET | {"decomposition": "ccp"}
_NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "CCP 1×32, digits": ("digits", _CCP | {"blocks": 1, "widths": [32]}),
    "CCP 1×16 1×32 2×64": ("cifar10", _CCP | {"blocks": [1, 1, 2], "widths": [16, 32, 64]}),
    "NCP 1×8 1×16, pooled": ("cifar10", _POLYNET | {"blocks": 1, "widths": [8, 16], "pool": "avg"}),
    "PDC 3×8, dense, digits": (
        "digits",
        _POLYNET | {"decomposition": "pdc", "blocks": 3, "widths": [8], "dense": "all"},
    ),
    "AlexNet ×0.05": ("cifar10", {"family": "alexnet", "he": True, "width_scale": 0.05}),
}
_SHAPES = {"digits": (1, 8, 8), "cifar10": (3, 32, 32)}


def network_and_inputs(data: str, model: dict[str, Any]) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    network = polynas.build_model({"model": model}, data=data)
    inputs = torch.randn(16, *_SHAPES[data])
    with torch.no_grad():
        for _ in range(30):  # settles BatchNorm's statistics
            network(inputs)
    return network.eval(), inputs


def report(name: str, found: he.Verification, **more: object) -> None:
    keys = ("depth", "ring_degree", "estimated_seconds", "seconds_per_image", "max_logit_error")
    print(json.dumps({"network": name, **more, **{x: getattr(found, x) for x in keys}}), flush=True)


def estimates() -> None:
    measure_operations(rounds=9).save()
    for name, (data, model) in _NETWORKS.items():
        network, inputs = network_and_inputs(data, model)
        report(name, he.verify(he.compile(network, inputs), network, inputs[:1]))


def merging(width_scale: float) -> None:
    for name in ("squeezenet", "hemet-f34"):
        model = {"base": name, "he": True}
        graph = trace(polynas.build_model({"model": model}), _SHAPES["cifar10"])
        network, inputs = network_and_inputs("cifar10", model | {"width_scale": width_scale})
        for merge in (True, False):
            plan = plan_of(graph, merge=merge)
            assert plan is not None
            program = compile_with(network, inputs, merge=merge, parameters=_parameters(plan.depth))
            found = he.verify(program, network, inputs[:1])
            report(name, found, merged=merge, estimated_at_full_width=estimate_seconds(plan))


def _parameters(depth: int) -> Parameters:
    """Too deep a network is squeezed in, just as securely, by giving up precision."""
    if depth <= MAX_DEPTH:
        return Parameters.choose(depth)
    ring, ends = max(MODULUS_BITS), 37
    return Parameters(ring, (ends, *[(MODULUS_BITS[ring] - 2 * ends) // depth] * depth, ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["estimates", "merging"])
    parser.add_argument("--width-scale", type=float, default=0.125)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.which == "estimates":
        estimates()
    else:
        merging(flags.width_scale)


if __name__ == "__main__":
    main()
