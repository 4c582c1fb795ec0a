"""Cutting one network's weights to fit another."""

from pathlib import Path

import pytest
import torch

import polynas
from polynas.config.families import InputShape, parse_model
from polynas.container import DamagedError
from polynas.sharing.places import places_of
from polynas.sharing.weights import SharedWeights
from tests.helpers import finish, save_bundle, training

SHAPE, CLASSES = InputShape(3, 16, 16), ("a", "b", "c")
FAMILIES = {
    "polynet": {"blocks": 2, "phi": ["ibn", "iternorm"], "dense": "previous", "block_degree": 3},
    "resnet": {"family": "resnet", "blocks": 2},
    "polynext": {"family": "polynext", "cells": 2, "stacks": 1, "mixer": ["conv", "attention"]},
    "monet": {"family": "monet", "blocks": 2, "patch": 1, "shrinkage": 2},
}


def built(**keys):
    model = parse_model(keys).canonical(SHAPE)
    network = model.build(SHAPE, len(CLASSES)).eval()
    for weight in network.parameters():
        weight.data.normal_(std=0.3)
    return model, network


def inherit(heir, source, classes=CLASSES):
    weights = SharedWeights.of(source[1], source[0], classes)
    (given := weights.for_network(heir[0], SHAPE, CLASSES)).give_to(heir[1])
    return given


@pytest.mark.parametrize("family", FAMILIES)
def test_a_network_that_grows_and_is_cut_again_is_what_it_was(family):
    small, again = (built(**FAMILIES[family], widths=[10, 18]) for _ in range(2))
    large = built(**FAMILIES[family], widths=[20, 36])
    assert 0 < inherit(large, small).share < 1
    inherit(again, large)
    kept = {k: x for k, x in small[1].state_dict().items() if "phi.batch" not in k}
    # IBN's batch norm has other channels at another width.
    torch.testing.assert_close({name: again[1].state_dict()[name] for name in kept}, kept)


def test_blocks_are_matched_by_stage_and_position():
    deep, shallow = built(blocks=[3, 2], widths=[8, 16]), built(blocks=[1, 2], widths=[4, 8])
    assert inherit(shallow, deep).share == 1
    torch.testing.assert_close(
        shallow[1].blocks[2].conv1.weight, deep[1].blocks[4].conv1.weight[:8, :8]
    )


def test_both_factors_of_a_product_keep_their_partners():
    keys = {"family": "polynext", "cells": 1, "stacks": 1, "norm": "batch"}
    wide, narrow = built(**keys, widths=[16]), built(**keys, widths=[8])
    inherit(narrow, wide)
    x = torch.randn(2, 8, 4, 4)
    padded = torch.cat([x, torch.zeros_like(x)], dim=1)
    (ours, theirs) = (each[1].cells[0] for each in (narrow, wide))
    outer = [*range(4), *range(12, 16)]
    torch.testing.assert_close(
        ours.mixers[0].product(x), theirs.mixers[0].product(padded)[:, outer]
    )
    (a, b), (c, d) = ours.mlps[0].expand(x).chunk(2, 1), theirs.mlps[0].expand(padded).chunk(2, 1)
    torch.testing.assert_close(a * b, (c * d)[:, :8])


def test_each_shifted_group_keeps_its_direction():
    wide, narrow = (built(**FAMILIES["monet"], widths=[width]) for width in (16, 8))
    inherit(narrow, wide)
    ours, theirs = (each[1].blocks[0].spatial.a.bias.view(4, -1) for each in (narrow, wide))
    torch.testing.assert_close(ours, theirs[:, :2])


@pytest.mark.parametrize("family", FAMILIES)
def test_no_two_tensors_have_one_place(family):
    model, network = built(**FAMILIES[family], widths=[10, 18])
    keys = [each.key for each in places_of(network, model).values()]
    assert len(set(keys)) == len(keys)


def test_the_head_is_left_out_for_other_classes():
    source, heir = (built(blocks=1, widths=[4]) for _ in range(2))
    inherit(heir, source, classes=("a", "c", "b"))
    assert torch.equal(heir[1].stem_conv.weight, source[1].stem_conv.weight)
    assert not torch.equal(heir[1].head.weight, source[1].head.weight)


def test_stored_weights_come_back_and_damage_is_seen():
    model, network = built(blocks=1, widths=[4])
    (weights := SharedWeights.of(network, model, CLASSES)).save(file := Path("shared"))
    torch.testing.assert_close(SharedWeights.read(file).tensors, weights.tensors)
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(DamagedError, match="not shared weights"):
        SharedWeights.read(file)


class TestStartFrom:
    @pytest.fixture(autouse=True)
    def parent(self):
        save_bundle(finish(training({"blocks": 2, "widths": [8, 16]}, epochs=1)), "parent")

    def train(self, cli, model, start="parent", lr="1e-12"):
        keys = [f"model={model}", f"train={{start_from: {start}, epochs: 1, lr: {lr}}}"]
        Path("net.yaml").write_text("data: digits\nmodel: {}")
        return cli("train", "net.yaml", "--out", "child", *(f"--set={each}" for each in keys))

    def test_it_cuts_a_larger_network(self, cli):
        assert (
            "It gives 100% of the parameters" in self.train(cli, "{blocks: 1, widths: [4, 8]}").out
        )
        child, parent = map(polynas.load_model, ("child", "parent"))
        torch.testing.assert_close(
            child.blocks[1].conv2.weight, parent.blocks[2].conv2.weight[:8, :8]
        )
        assert str(Path("parent").resolve()) in cli("describe", "child").out

    def test_what_does_not_fit_or_exist_is_refused_before_training(self, cli):
        assert (
            "next to no weights" in self.train(cli, "{family: monet, widths: [8], blocks: 1}").err
        )
        assert "absent is not a bundle" in self.train(cli, "{widths: [4]}", "absent").err
        assert not Path("child").exists()
