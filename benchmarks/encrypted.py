"""Encrypted latency. The weights are random, which changes no time.

`speed` times CIFAR-10 networks on one core and on two. `estimates` calibrates, and then runs five
unlike networks. `merging` compares HEMET's networks with and without coefficient merging.
`batches` compares 64 inputs at once with one at a time, and `busy` times one beside ten processes.
`shipped` times the two networks whose weights ship.
"""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from polynas import build_model, he
from polynas.config.families import InputShape, parse_model
from polynas.cores import usable_cores
from polynas.cost.trace import trace
from polynas.costing import plan_of
from polynas.he.calibration import measure_operations
from polynas.he.compilation import compile_with
from polynas.he.compiler.circuit import steps_to
from polynas.he.compiler.lowering import lower
from polynas.he.compiler.parameters import parameters_for
from polynas.he.timing import operation_costs

SHAPES = {"digits": (1, 8, 8), "cifar10": (3, 32, 32)}
_FEATURES, _MANY, _BUSY = InputShape(768, 1, 1), 64, 10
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


def network_and_inputs(data: str, model: dict[str, Any]) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    network = build_model({"model": model}, data=data)
    inputs = torch.randn(16, *SHAPES[data])
    with torch.no_grad():
        for _ in range(30):  # settles BatchNorm's statistics
            network(inputs)
    return network.eval(), inputs


def parties(network: nn.Module, inputs: torch.Tensor) -> tuple[he.Client, he.Server]:
    with tempfile.TemporaryDirectory() as folder:
        he.compile(network, inputs).save(folder)
        return he.Client.keygen(folder, f"{folder}/keys"), he.Server(
            folder, f"{folder}/keys/public"
        )


def _served() -> Iterator[tuple[str, he.Client, he.Server, torch.Tensor]]:
    torch.manual_seed(0)
    for degree in (1, 2):
        head = parse_model({"family": "head", "degree": degree}).canonical(_FEATURES)
        inputs = torch.randn(_MANY, *_FEATURES)
        yield f"A head of degree {degree}", *parties(head.build(_FEATURES, 5), inputs), inputs
    network, inputs = network_and_inputs("cifar10", {"base": "polynas-he"})
    yield "polynas-he", *parties(network, inputs), inputs.repeat(_MANY // len(inputs), 1, 1, 1)


def batches() -> None:
    for name, client, server, inputs in _served():
        one, many = (functools.partial(server.run, client.encrypt(x)) for x in (inputs[:1], inputs))
        turns = [
            (timeit.timeit(one, number=6) / 6, timeit.timeit(many, number=1)) for _ in range(2)
        ]
        single, each = min(x for x, _ in turns), min(x for _, x in turns) / _MANY
        print(f"{name}: {single:.3g} s alone, {each:.3g} s among {_MANY} ({single / each:.1f}×)")


def busy() -> None:
    for name, client, server, inputs in _served():
        run = functools.partial(server.run, client.encrypt(inputs[:1]))
        quiet = min(timeit.repeat(functools.partial(run, workers=1), number=1, repeat=3))
        others = [
            subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(_BUSY)
        ]
        try:
            time.sleep(1)
            loaded = timeit.timeit(run, number=(count := max(int(1 / quiet), 2))) / count
        finally:
            for each in others:
                each.kill()
                each.wait()
        fair = quiet * (_BUSY + 1) / usable_cores()
        print(
            f"{name}: {loaded:.3g} s beside {_BUSY} processes, where its share gives {fair:.3g} s"
        )


def speed(names: list[str]) -> None:
    for name in (each for each in _TIMED if not names or each.split()[0] in names):
        network, inputs = network_and_inputs("cifar10", _TIMED[name])
        client, server = parties(network, inputs)
        run = functools.partial(server.run, client.encrypt(inputs[:1]))
        turns = [timeit.timeit(functools.partial(run, workers=x), number=1) for x in [1, 2] * 4]
        one, two = min(turns[::2]), min(turns[1::2])
        print(f"{name}: {one:.2f} s on one core, {two:.2f} s on two ({one / two:.2f}×)", flush=True)


def shipped() -> None:
    for name in ("polynas-he", "polynas-he-large"):
        network, inputs = network_and_inputs("cifar10", {"base": name})
        client, server = parties(network, inputs)
        run = functools.partial(server.run, client.encrypt(inputs[:1]), workers=1)
        print(
            f"{name}: {min(timeit.repeat(run, number=1, repeat=3)):.2f} s on one core", flush=True
        )
        del run, server  # the two would not fit in memory together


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
            parameters = parameters_for(steps)
            program = compile_with(network, inputs, merge=merge, parameters=parameters)
            found = he.verify(program, network, inputs[:1], workers=1)
            full = operation_costs().seconds_for(plan)
            report(name, found, merged=merge, estimated_at_full_width=full)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    plain = {each.__name__: each for each in (estimates, batches, busy, shipped)}
    parser.add_argument("which", choices=["speed", "merging", *plain])
    parser.add_argument("--only", nargs="+", default=[], help="such as CCP or AlexNet")
    parser.add_argument("--width-scale", type=float, default=0.125)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    if flags.which == "speed":
        speed(flags.only)
    elif flags.which == "merging":
        merging(flags.width_scale)
    else:
        plain[flags.which]()


if __name__ == "__main__":
    main()
