import json
import math

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import polynas
from polynas.api import open_model
from polynas.config.families import InputShape, parse_model
from polynas.models.monet import Shift
from tests.helpers import ROOT
from workers.settling import settle_statistics

ONE_CELL = {"family": "polynext", "widths": [8], "cells": 1, "stacks": 1}


def built(model, shape=(3, 8, 8)):
    shape = InputShape(*shape)
    return parse_model(model).canonical(shape).build(shape, 10)


@pytest.mark.parametrize("name", ["monet", "conv", "conv_bn", "attn", "attn_bn"])
@pytest.mark.parametrize("mode", ["eval", "train"])
def test_logits_are_those_of_the_authors_networks(name, mode):
    family, prefix = ("monet", "") if name == "monet" else ("polynext", f"{name}.")
    file = ROOT / "tests" / "reference" / f"{family}.safetensors"
    with safe_open(file, "pt") as opened:
        keys = {key: json.loads(text) for key, text in opened.metadata().items()}
    stored = {k.removeprefix(prefix): x for k, x in load_file(file).items() if k.startswith(prefix)}
    images = stored["input"].double()
    network = built({"family": family, **keys.get(name, keys)}, images.shape[1:]).double()
    network.load_state_dict({k: x for k, x in stored.items() if "." in k})
    logits = network.train(mode == "train")(images)
    torch.testing.assert_close(logits, stored[f"logits_{mode}"], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("gates", "opening"),
    [
        ("flat", torch.tensor([1 / 2, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]).sigmoid()),
        ("shared", torch.tensor([1 / 2, 1 / 2, 1 / 4, 1 / 8])),
        ("ramp", torch.tensor([0, -0.5, -1, -1.5, -2, -2.5]).sigmoid()),
        ("low", torch.tensor([-0.5, -1, -1.5, -2, -2.5, -3]).sigmoid()),
    ],
)
def test_where_the_gates_start(gates, opening):
    [cell] = built(ONE_CELL | {"stacks": 3, "gates": gates}).cells
    torch.testing.assert_close(cell.gates.detach().sigmoid(), opening)


def test_where_the_weights_start():
    torch.manual_seed(0)
    stages = {"widths": [128, 128], "mixer": ["conv", "attention"]}
    first, second = built(ONE_CELL | stages).cells
    monet = built({"family": "monet", "widths": [128, 128], "blocks": 1, "patch": 1})
    mu = monet.blocks[0].channel
    for layer, variance in [
        (first.mixers[0].expand, 2),
        (first.mlps[0].project, 2),
        (second.mixers[0].expand, 1 / 3),
        (mu.c, 2),
        (monet.down[0], 1),
    ]:
        fan_in = layer.weight[0].numel()
        assert layer.weight.var().item() * fan_in == pytest.approx(variance, rel=0.05)
    assert second.mixers[0].tau.sigmoid().tolist() == pytest.approx([32**-0.5] * 2)
    assert [x.bias.mean().item() for x in (mu.a, mu.d, mu.b, mu.c)] == [1, 1, 1, 0]
    assert not monet.head.weight.any()


def test_the_shift_moves_each_group_one_pixel_and_repeats_the_edge():
    x = torch.arange(9.0).view(3, 3)
    down, up, right, left = Shift()(x.expand(1, 4, 3, 3))[0]
    assert torch.equal(down, x[[0, 0, 1]]) and torch.equal(up, x[[1, 2, 2]])
    assert torch.equal(right, x[:, [0, 0, 1]]) and torch.equal(left, x[:, [1, 2, 2]])
    assert torch.equal(Shift()(one := torch.rand(2, 1, 1, 1)), one)


def test_settling_makes_inference_agree_with_training_on_that_batch():
    torch.manual_seed(0)
    network = built(ONE_CELL | {"mixer": "attention", "norm": "position"})
    images = torch.randn(16, 3, 8, 8)
    settle_statistics(network, [images])
    torch.testing.assert_close(network.eval()(images), network.train()(images))


@pytest.mark.parametrize(
    ("model", "degree"),
    [
        (ONE_CELL | {"he": True}, 4 * 2),  # the head squares once more
        (ONE_CELL | {"mixer": "attention", "norm": "position"}, 18 * 2),
        ({"family": "monet", "widths": [8], "blocks": 1, "he": True}, 4),
    ],
)
def test_degrees(model, degree):
    assert open_model({"data": "digits", "model": model}).costs.log2_degree == math.log2(degree)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ONE_CELL | {"mixer": "attention", "he": True}, "model.mixer: attention cannot be encr"),
        (ONE_CELL | {"mlp_ratio": 0.2}, "model.mlp_ratio: 0.2 leaves no channels"),
        (ONE_CELL | {"blocks": 2}, "model.blocks: is a key of polynet, monet, resnet, not of"),
        ({"family": "polynext", "widths": [8, 16]}, "model.cells: has by default 3 values"),
        ({"family": "polynext", "cells": [1] * 7, "widths": 8}, "7 stages are too deep"),
        ({"family": "monet", "widths": 4}, "model.widths: must be 8 or more"),
        ({"family": "monet", "patch": 17}, "model.patch: 17 is too large"),
        ({"family": "monet", "patch": 3, "blocks": [1] * 5, "widths": 8}, "too deep"),
    ],
)
def test_what_cannot_be_built_is_named(model, message):
    with pytest.raises(polynas.InputError, match=message):
        open_model({"model": model})


def test_keys_without_effect_make_no_new_trial():
    def identity(**keys):
        return open_model({"data": "digits", "model": ONE_CELL | keys}).config.identity

    assert identity() == identity(down="full") == identity(widths=[8, 16], cells=[1, 0])
    assert identity(mixer="attention") == identity(mixer="attention", conv_ratio=0.5)
    assert identity(he=True) == identity(norm="position") != identity()


def test_only_a_network_that_takes_any_size_gets_small_epochs():
    def small_epochs(**keys):
        tree = {"model": ONE_CELL | keys, "train": {"recipe": "fast", "epochs": 8}}
        return open_model(tree).config.train.small_epochs

    assert (small_epochs(), small_epochs(norm="position")) == (2, 0)
