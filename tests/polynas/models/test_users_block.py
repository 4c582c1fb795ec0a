import itertools
import sys

import pytest
import torch

import polynas
from polynas.api import open_model
from search.space.space import Space
from tests.helpers import write
from workers.speed.fusion import fused

BLOCK = """
    import torch
    from torch import nn

    class Mine({base}):
        def __init__({parameters}):
            super().__init__()
            self.conv = spec.conv(spec.inputs, spec.width, kernel, spec.stride)
            self.phi = spec.phi(spec.width)
            self.own = nn.BatchNorm2d(spec.width)
            {init}

        def forward(self, {arguments}):
            {forward}
"""
SOUND = {
    "base": "nn.Module",
    "parameters": "self, spec, kernel=3",
    "init": "",
    "arguments": "x, z",
    "forward": "return self.own(z), self.phi(self.conv(x)) * z",
}
_NUMBERS = itertools.count()


def block(**changes):
    module = f"block_{next(_NUMBERS)}"
    write(f"{module}.py", BLOCK.format(**SOUND | changes))
    sys.path_importer_cache.clear()
    return f"{module}:Mine"


def tree(decomposition, **keys):
    model = {"decomposition": decomposition, "widths": [4, 8], "blocks": 1, **keys}
    return {"data": "digits", "model": model}


def test_it_gets_the_rest_of_the_space():
    def costs(decomposition=block(), **keys):  # noqa: B008
        return open_model(tree(decomposition, **keys)).costs

    plain = costs()
    assert (plain.log2_degree, plain.he_compatible) == (2, False)  # Φ is IBN
    assert costs(he=True).he_runnable
    assert 2 ** costs(block_degree=3).log2_degree == pytest.approx(9)
    assert 2 ** costs(dense="previous").log2_degree == pytest.approx(6)
    assert costs(activation="relu").log2_degree is None
    assert costs(conv="separable").flops < plain.flops
    assert costs({"block": block(), "kernel": 1}).params == plain.params - 8 * (4 * 4 + 4 * 8)
    assert plain.params < costs([block(), "pdc"]).params < costs("pdc").params


def test_only_layers_from_its_spec_get_the_kernels():
    network = polynas.build_model(tree(block()))
    own = network.blocks[0].own
    with fused(network):
        assert ["forward" in vars(x) for x in (own.conv, own.phi[0], own.own)] == [True] * 2 + [
            False
        ]


def test_trying_it_out_leaves_the_random_numbers_alone():
    def weights(name):
        torch.manual_seed(0)
        return polynas.build_model(tree(name)).state_dict()

    torch.testing.assert_close(weights(name := block()), weights(name))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forward": "return z * z"}, "must return two tensors from forward.* not a tensor"),
        ({"forward": "return z, None"}, r"not \(a tensor, NoneType\)"),
        ({"forward": "return z, x * x"}, r"product of shape \(2, 4, 8, 8\).*\(2, 8, 4, 4\)"),
        ({"forward": "return z, x * z"}, r"RuntimeError at line 13 of block_\d+.py: The size"),
        ({"forward": "z += self.conv(x); return z, z * z"}, "changes x or z in place"),
        ({"forward": "return z, z * self.absent"}, "AttributeError at line 13"),
        ({"forward": "return z, (z * z if x.sum() > 0 else z)"}, "not on values.*line 13"),
        ({"forward": "h = z.exp(); return z, h.mul_(2)"}, "training step.*inplace operation"),
        ({"arguments": "x"}, "training step.*takes 2 positional arguments"),
        ({"base": "object"}, "is not a torch.nn.Module"),
        ({"parameters": "self, spec, kernel"}, "cannot call .*missing .*'kernel'"),
        ({"init": "spec.depth"}, "raised AttributeError at line 10"),
        ({"init": "self.lazy = nn.LazyConv2d(4, 1)"}, "lazy layer"),
        ({"init": "raise ValueError('too narrow')"}, "refused its keys: too narrow"),
        ({"base": "nn.Modul"}, "importing 'block_.*AttributeError at line 4"),
    ],
)
def test_a_broken_contract_is_named_before_the_search(changes, message):
    with pytest.raises(polynas.InputError, match=f"model.decomposition: .*{message}"):
        Space.load(tree({"values": ["ncp", block(**changes)]}))


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        (
            lambda name: {"block": name, "kernal": 3},
            "decomposition.kernal: .*Did you mean 'kernel'",
        ),
        (lambda name: {"class": name}, "'block' is missing"),
        (lambda name: name.replace("Mine", "Mien"), "no class 'Mien'. Did you mean 'Mine'"),
        (lambda name: name.replace(":", "."), "unknown block .*package.module:Class"),
        (lambda name: f"./{name}", "not of the form package.module:Class"),
    ],
)
def test_a_misspelling_is_named(spelling, message):
    with pytest.raises(polynas.InputError, match=message):
        open_model(tree(spelling(block())))


def test_it_may_turn_down_some_draws():
    name = block(init="if kernel == 1: raise ValueError('too small')")
    own = {"block": name, "kernel": {"min": 1, "max": 5, "step": 2}}
    assert Space.load(tree({"values": ["ncp", own]})).size == 4


def test_it_is_tried_at_the_size_that_it_will_get():
    name = block(forward="return z, z * torch.nn.functional.avg_pool2d(z, 16).mean((2, 3), True)")
    assert open_model(tree(name) | {"data": "cifar10"}).costs.log2_degree == 2
