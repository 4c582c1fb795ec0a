"""Encrypted latency. The weights are random, which changes no time.

`speed` times CIFAR-10 networks on one core and on two, and with `--against` also in a checkout of
another release. `estimates` calibrates, and then runs five unlike networks. `merging` compares
HEMET's networks with and without coefficient merging.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

from benchmarks.encrypted_timing import SHAPES, network_and_inputs
from polynas import build_model, he
from polynas.cost.trace import trace
from polynas.he.calibration import measure_operations
from polynas.he.compilation import compile_with
from polynas.he.compiler.circuit import steps_to
from polynas.he.compiler.lowering import lower
from polynas.he.compiler.parameters import BACKENDS
from polynas.he.timing import operation_costs
from polynas.metrics import plan_of

_POLYNET = {"he": True, "init": "torch", "alpha": 0.1, "pool": "none"}
_CCP = _POLYNET | {"decomposition": "ccp"}
_SMALL_CCP = _CCP | {"blocks": [1, 1, 2], "widths": [16, 32, 64]}
_NCP = _POLYNET | {"blocks": 1, "widths": [8, 16], "pool": "avg"}
_ALEXNET = {"family": "alexnet", "he": True, "width_scale": 0.05}
_TIMED = {
    "CCP 1×8 1×32 2×64 1×128": _CCP | {"blocks": [1, 1, 2, 1], "widths": [8, 32, 64, 128]},
    "NCP 1×8 1×16, pooled": _NCP,
    "AlexNet ×0.05": _ALEXNET,
    "SqueezeNet ×0.125": {"family": "squeezenet", "he": True, "width_scale": 0.125},
}
_ESTIMATED: dict[str, tuple[str, dict[str, Any]]] = {
    "CCP 1×32, digits": ("digits", _CCP | {"blocks": 1, "widths": [32]}),
    "CCP 1×16 1×32 2×64": ("cifar10", _SMALL_CCP),
    "NCP 1×8 1×16, pooled": ("cifar10", _NCP),
    "PDC 3×8, dense, digits": (
        "digits",
        _POLYNET | {"decomposition": "pdc", "blocks": 3, "widths": [8], "dense": "all"},
    ),
    "AlexNet ×0.05": ("cifar10", _ALEXNET),
}


def speed(names: list[str], against: Path | None) -> None:
    def seconds(model: dict[str, Any], root: Path, *cores: int) -> list[float]:
        script = Path(__file__).with_name("encrypted_timing.py")
        command = [sys.executable, "-P", script, json.dumps(model), *map(str, cores)]
        environment = os.environ | {"PYTHONPATH": str(root)}
        return list(json.loads(subprocess.check_output(list(map(str, command)), env=environment)))

    for name in (each for each in _TIMED if not names or each.split()[0] in names):
        turns = seconds(_TIMED[name], Path(__file__).parents[1], *[1, 2] * 4)
        one, two = min(turns[::2]), min(turns[1::2])
        line = f"{name}: {one:.2f} s on one core, {two:.2f} s on two ({one / two:.2f}×)"
        if against is not None:
            [other] = seconds(_TIMED[name], against, 1)
            line += f"; {other:.1f} s in {against.name} ({other / one:.1f}×)"
        print(line, flush=True)


def report(name: str, found: he.Verification, **more: object) -> None:
    keys = ("depth", "ring_degree", "estimated_seconds", "seconds_per_image", "max_logit_error")
    print(json.dumps({"network": name, **more, **{x: getattr(found, x) for x in keys}}), flush=True)


def estimates() -> None:
    measure_operations(rounds=9).save()
    for name, (data, model) in _ESTIMATED.items():
        network, inputs = network_and_inputs(data, model)
        report(name, he.verify(he.compile(network, inputs), network, inputs[:9], workers=1))


def merging(width_scale: float) -> None:
    for name in ("squeezenet", "hemet-f34"):
        model = {"base": name, "he": True}
        graph = trace(build_model({"model": model}), SHAPES["cifar10"])
        network, inputs = network_and_inputs("cifar10", model | {"width_scale": width_scale})
        for merge in (True, False):
            plan = plan_of(graph, merge=merge)
            assert plan is not None
            # Given its parameters, too deep a network is squeezed in, just as securely.
            steps = steps_to(lower(graph, weightless=True, merge=merge))
            parameters = BACKENDS["fast"].parameters_for(steps)
            program = compile_with(network, inputs, merge=merge, parameters=parameters)
            found = he.verify(program, network, inputs[:1], workers=1)
            full = operation_costs().seconds_for(plan)
            report(name, found, merged=merge, estimated_at_full_width=full)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["speed", "estimates", "merging"])
    parser.add_argument("--against", type=Path, help="a checkout of another release")
    parser.add_argument("--only", nargs="+", default=[], help="such as CCP or AlexNet")
    parser.add_argument("--width-scale", type=float, default=0.125)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.which == "speed":
        speed(flags.only, flags.against)
    elif flags.which == "estimates":
        estimates()
    else:
        merging(flags.width_scale)


if __name__ == "__main__":
    main()
