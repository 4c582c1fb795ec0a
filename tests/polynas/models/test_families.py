import pytest
import torch

import polynas
from polynas.config.families import FAMILIES
from polynas.models.sckn import KernelLayer, _InverseRoot
from tests.helpers import finish, training, write

NARROW = {
    "polynet": ({"base": "rpolynet18", "width_scale": 0.125, "blocks": 1, "init": "torch"}, 0.1),
    "polynext": ({"family": "polynext", "widths": [8, 16], "cells": 1, "stacks": 1}, 0.1),
    "monet": ({"family": "monet", "widths": [16, 24], "blocks": 1, "patch": 1}, 0.05),
    "rpolynext": ({"base": "rpolynext29", "width_scale": 0.0625, "blocks": 1, "groups": 2}, 0.2),
    "resnet": ({"base": "resnet18", "width_scale": 0.125, "blocks": 1}, 0.1),
    "head": ({"family": "head", "rank": 32, "dropout": 0}, 0.1),
    "sckn": ({"family": "sckn", "width_scale": 0.0625}, 0.1),
    "alexnet": ({"family": "alexnet", "width_scale": 0.0625}, 0.03),
    "squeezenet": ({"family": "squeezenet", "width_scale": 0.375}, 0.05),
    "inception": ({"family": "inception", "width_scale": 0.03}, 0.1),
}


def test_the_list_here_has_every_family():
    assert set(FAMILIES) <= set(NARROW)


@pytest.mark.slow
@pytest.mark.parametrize("family", NARROW)
def test_a_narrowed_network_learns_digits(family):
    model, lr = NARROW[family]
    size = 32 if family in ("alexnet", "squeezenet", "inception") else 8
    epochs = {"squeezenet": 16, "inception": 5}.get(family, 6)
    recipe = {"epochs": epochs, "batch_size": 32, "schedule": "onecycle", "clip_norm": 2, "lr": lr}
    run = finish(training(model, {"image_size": size}, **recipe))
    assert run.history[-1]["val_accuracy"] >= 0.9


@pytest.mark.parametrize("family", [name for name in NARROW if name not in ("sckn", "head")])
def test_he_swaps_leave_only_additions_and_products(family):
    def costs(he):
        return polynas.measure(polynas.build_model({"model": NARROW[family][0] | he}), (3, 32, 32))

    assert costs({"he": True}).he_compatible
    assert not costs({}).he_compatible


@pytest.mark.parametrize("family", NARROW)
def test_every_weight_gets_a_gradient_under_bf16(family):
    network = polynas.build_model({"model": NARROW[family][0]})
    with torch.autocast("cpu", torch.bfloat16):
        network(torch.randn(2, 3, 32, 32)).float().square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("family", ["polynet", "polynext", "resnet"])
def test_the_strided_stem_quarters_the_arithmetic_and_keeps_the_weights(family):
    plain, strided = (
        polynas.measure(polynas.build_model({"model": NARROW[family][0] | stem}), (3, 32, 32))
        for stem in ({}, {"stem": "strided"})
    )
    assert strided.params == plain.params
    assert strided.flops == pytest.approx(plain.flops / 4, rel=0.001)


def test_the_inverse_root_and_its_gradient():
    torch.manual_seed(0)
    half = torch.randn(4, 4, dtype=torch.float64, requires_grad=True)

    def root(half):
        return _InverseRoot.apply(half @ half.T + torch.eye(4))

    matrix = half @ half.T + torch.eye(4)
    torch.testing.assert_close(root(half) @ matrix @ root(half), torch.eye(4, dtype=torch.float64))
    assert torch.autograd.gradcheck(root, half)


def test_a_kernel_layer_is_homogeneous_and_kmeans_finds_its_patches():
    torch.manual_seed(0)
    layer, x = KernelLayer(2, 4), torch.rand(8, 2, 6, 6) + 1
    torch.testing.assert_close(layer(3 * x), 3 * layer(x), atol=1e-3, rtol=1e-3)
    before = layer(x).norm()
    with torch.no_grad():
        layer.start_from(x)
    assert layer(x).norm() > 2 * before


BUILDER = """
    from torch import nn

    def build(input_shape, num_classes, width=4):
        return nn.Sequential(
            nn.Conv2d(input_shape[0], width, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
            nn.Linear(width, num_classes),
        )

    def wrong_size(input_shape, num_classes):
        return build(input_shape, 3)

    def nothing(input_shape, num_classes):
        pass
"""


def test_a_builder_beside_the_config_gets_its_keys():
    write("project/beside.py", BUILDER)
    network = polynas.build_model(
        write("project/a.yaml", "model: {family: beside:build, width: 7}")
    )
    assert network[0].weight.shape == (7, 3, 1, 1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"family": "faulty:build", "widht": 1}, "Did you mean 'width'"),
        ({"family": "faulty:biuld"}, "Did you mean 'build'"),
        ({"family": "absent:build"}, "cannot import 'absent'"),
        ({"family": "faulty.py:"}, "package.module:function"),
        ({"family": "faulty:wrong_size"}, r"shape \(1, 10\)"),
        ({"family": "faulty:nothing"}, "returned NoneType"),
    ],
)
def test_a_faulty_builder_is_explained(model, message):
    write("faulty.py", BUILDER)
    with pytest.raises(polynas.InputError, match=message):
        polynas.build_model({"model": model})
