"""Compares the gradients of the training path on this machine's device with exact ones.

Exact is float64 on the CPU. What rounding alone may cost is read from plain torch on the CPU at
the same precision, and the device may be a few times as far off as that.
"""

import argparse
import copy
import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import polynas
from workers.hardware import training_device
from workers.speed.fusion import fused
from workers.speed.layout import make_safe_for_channels_last, use_channels_last
from workers.speed.stepper import Stepper

_SHARED = {"blocks": [1, 2], "widths": [16, 32], "dropblock": 0, "alpha": 1, "init": "torch"}
CASES: dict[str, dict[str, Any]] = {
    "average pooling": {"pool": "avg"},
    "max pooling": {"pool": "max"},
    "iternorm": {"phi": "iternorm", "pool": "none"},
    "instance norm": {"phi": "instance", "pool": "none"},
    "separable ccp": {"decomposition": "ccp", "conv": "separable", "stem": "strided"},
    "dense pdc": {"decomposition": "pdc", "dense": "all", "pool": "none"},
    "degree 3": {"block_degree": 3, "pool": "avg", "conv": "separable"},
    "encryptable": {"he": True},
}
_TIMES_AS_FAR = 3
_ALWAYS_NEAR = 2e-3  # one tie in a max pool, broken the other way, costs about this


def errors(model: dict[str, Any], *, bf16: bool) -> tuple[float, float]:
    """The device's and the CPU's, each relative to the size of the whole gradient."""
    torch.manual_seed(0)
    network = polynas.build_model({"model": _SHARED | model}).train()
    images, labels = torch.randn(16, 3, 32, 32), torch.randint(10, (16,))
    exact = _gradient(copy.deepcopy(network).double(), images.double(), labels)
    plain = _gradient(Stepper(copy.deepcopy(network), bf16=bf16), images, labels)

    device = training_device()
    make_safe_for_channels_last(network.to(device))
    use_channels_last(network)
    images, stepper = (
        images.to(device, memory_format=torch.channels_last),
        Stepper(network, bf16=bf16),
    )
    if images.is_cuda:
        stepper.capture(images)
    with fused(network):
        ours = _gradient(stepper, images, labels.to(device))
    size = exact.norm()
    return float((ours - exact).norm() / size), float((plain - exact).norm() / size)


def is_near(ours: float, plain: float) -> bool:
    return ours <= _TIMES_AS_FAR * plain + _ALWAYS_NEAR


def _gradient(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    loss = functional.cross_entropy(network(images).double(), labels)
    parts = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return torch.cat([each.flatten() for each in parts]).double().cpu()


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.backends.cudnn.allow_tf32 = False  # or float32 would have only ten bits
    wrong = 0
    for precision in ("bfloat16", "float32"):
        for name, model in CASES.items():
            ours, plain = errors(model, bf16=precision == "bfloat16")
            wrong += not is_near(ours, plain)
            verdict = "ok" if is_near(ours, plain) else "WRONG"
            print(f"{precision:<9} {name:<16} error {ours:.1e}, plain CPU {plain:.1e}  {verdict}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
