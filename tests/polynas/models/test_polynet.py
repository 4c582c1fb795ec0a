import pytest
import torch
from safetensors.torch import load_file

import polynas
from polynas.models.layers import DropBlock
from polynas.models.norms import IterNorm
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("rpoly", {}),
        ("dpoly", {"dense": "all"}),
        ("rpdc", {"decomposition": "pdc"}),
        ("dpdc", {"decomposition": "pdc", "dense": "all"}),
    ],
)
@pytest.mark.parametrize("mode", ["eval", "train"])
def test_logits_are_those_of_the_authors_networks(name, keys, mode):
    layout = {"blocks": [2, 1, 1, 1], "widths": [6, 8, 12, 16], "ranks": [6, 4, 8, 8]}
    network = polynas.build_model({"model": {**layout, **keys, "dropblock": 0}}).double()
    stored = load_file(ROOT / "tests" / "reference" / f"{name}.safetensors")
    network.load_state_dict({k: v for k, v in stored.items() if "." in k})
    logits = network.train(mode == "train")(stored["input"].double())
    torch.testing.assert_close(logits, stored[f"logits_{mode}"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("decomposition", ["ncp", "ccp", "pdc"])
@pytest.mark.parametrize(
    ("keys", "degree"),
    [
        ({"blocks": 1, "block_degree": 2}, 2),
        ({"blocks": 1, "block_degree": 3}, 3),
        ({"blocks": 1, "block_degree": 4}, 4),
        ({"blocks": 2, "dense": "previous"}, 6),
    ],
)
def test_the_traced_degree_is_how_fast_the_output_really_grows(decomposition, keys, degree):
    torch.manual_seed(0)
    model = {"widths": [4], "decomposition": decomposition, "alpha": 1, "he": True, **keys}
    network = polynas.build_model({"model": model}, data="digits").double().eval()
    for name, weight in network.named_parameters():
        if name.endswith("theta"):
            weight.data.fill_(1)
    x = 1e9 * torch.randn(1, 1, 8, 8, dtype=torch.float64)
    assert (network(2 * x).norm() / network(x).norm()).item() == pytest.approx(2**degree, rel=1e-3)
    assert 2 ** polynas.measure(network, (1, 8, 8)).log2_degree == pytest.approx(degree)


@pytest.mark.parametrize(
    ("dense", "gated", "carrying"),
    [
        ("none", [], []),
        ("previous", [1, 2, 3], [2]),
        ("stage", [1, 3], []),
        ("all", [1, 2, 3], [2]),
    ],
)
def test_dense_patterns(dense, gated, carrying):
    names = polynas.build_model({"model": {"widths": [4, 8], "dense": dense}}).state_dict()
    assert [n for n in range(4) if f"blocks.{n}.theta" in names] == gated
    assert [n for n in range(4) if f"blocks.{n}.carry_conv.weight" in names] == carrying


def test_wide_init_has_sixteen_times_the_variance():
    block = polynas.build_model({"model": {"widths": [64], "blocks": 1}}).blocks[0]
    assert block.conv1.weight.var().item() == pytest.approx(16 / (64 * 9), rel=0.05)
    assert block.mix.weight.var().item() == pytest.approx(16 / 64, rel=0.1)


def test_separable_convolutions_are_depthwise_then_pointwise():
    block = polynas.build_model({"model": {"widths": [8], "conv": "separable"}}).blocks[0]
    assert [tuple(conv.weight.shape) for conv in block.conv1] == [(8, 1, 3, 3), (8, 8, 1, 1)]


def test_iternorm_learns_running_statistics_and_stays_float32_under_autocast():
    torch.manual_seed(0)
    norm, x = IterNorm(4), torch.randn(64, 4, 4, 4) * 3 + 1
    with torch.autocast("cpu", torch.bfloat16):
        for _ in range(120):
            white = norm(x)
    covariance = torch.cov(white.transpose(0, 1).flatten(1))
    torch.testing.assert_close(covariance, torch.eye(4), atol=0.01, rtol=0)
    torch.testing.assert_close(norm.eval()(x), white, atol=1e-3, rtol=0)


def test_dropblock_drops_shared_squares_and_keeps_the_mean():
    torch.manual_seed(0)
    x = torch.ones(256, 2, 32, 32)
    y = DropBlock(0.2, 4)(x)
    assert torch.equal(y[:, 0], y[:, 1])
    assert y.mean().item() == pytest.approx(1, abs=1e-4)
    assert (y == 0).float().mean().item() == pytest.approx(0.17, abs=0.03)
    assert DropBlock(0.2, 4).eval()(x) is x


def test_dropblock_survives_a_mask_that_drops_everything():
    torch.manual_seed(0)
    x = torch.ones(1, 1, 1, 1)
    assert all(torch.equal(DropBlock(0.9, 1)(x), x) for _ in range(20))
