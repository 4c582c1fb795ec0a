import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import polynas
from polynas.cost.layers import costs_by_layer
from polynas.models.norms import IterNorm


class Custom(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 3, padding=1)
        self.function = function

    def forward(self, x):
        return self.function(self.conv(x))


def in_place(x):
    y = x.clone()
    y *= x
    y.mul_(x)
    y[:, 0] = y[:, 0] * x[:, 1]
    return y


@pytest.mark.parametrize(
    ("function", "log2_degree", "he_compatible"),
    [
        (lambda x: 1 - x / 2, 0, True),
        (lambda x: x * x + x, 1, True),
        (lambda x: x**4, 2, True),
        (lambda x: x.square().mT @ x.square(), 2, True),
        (lambda x: torch.cat(x.chunk(2, dim=1)[::-1], 1) * x, 1, True),
        (lambda x: x.view(x.size(0), -1) * torch.ones_like(x).flatten(1), 0, True),
        (in_place, 2, True),
        (lambda x: functional.max_pool2d(x * x, 2), 1, False),
        (nn.InstanceNorm2d(2), 0, False),
        (nn.BatchNorm2d(2), 0, True),
        (nn.ReLU(inplace=True), None, False),
        (lambda x: 1 / x, None, False),
        (lambda x: x / x, None, False),
        (lambda x: x**0.5, None, False),
        (lambda x: 2**x, None, False),
    ],
)
def test_degree_of_a_users_module(function, log2_degree, he_compatible):
    costs = polynas.measure(Custom(function), (2, 4, 4))
    assert (costs.log2_degree, costs.he_compatible) == (log2_degree, he_compatible)


def test_flops_are_half_of_torchs_count():
    module = nn.Sequential(
        nn.Conv2d(4, 8, 3, stride=2, groups=2),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.Linear(8, 5),
    )
    with FlopCounterMode(display=False) as counter:
        module(torch.zeros(1, 4, 9, 9))
    assert polynas.measure(module, (4, 9, 9)).flops == counter.get_total_flops() / 2


def tokens(x):
    return x.flatten(2).mT  # 16 of them, with 2 channels


@pytest.mark.parametrize(
    ("function", "flops"),
    [
        (lambda x: x @ x, 2 * 4 * 4 * 4),
        (lambda x: tokens(x) @ tokens(x).mT, 16 * 2 * 16),
        (lambda x: torch.bmm(tokens(x).mT, tokens(x)), 2 * 16 * 2),
        (lambda x: x @ torch.ones(4, 7), 2 * 4 * 4 * 7),
        (lambda x: torch.ones(7, 4) @ x, 2 * 7 * 4 * 4),
        (lambda x: x @ x[0, 0, 0], 2 * 4 * 4),
        (lambda x: torch.einsum("bchw,bdhw->bcd", x, x), 2 * 16 * 2),
        (lambda x: torch.einsum("bchw,bchw->bchw", [x, x]), 0),
        (lambda x: torch.baddbmm(x[0], x[0], x[0]), 2 * 4 * 4 * 4),
        (lambda x: torch.tensordot(x, x, dims=([2, 3], [2, 3])), 2 * 16 * 2),
        (lambda x: functional.scaled_dot_product_attention(x, x, x[..., :3]), 2 * 16 * (4 + 3)),
        (
            lambda x: nn.MultiheadAttention(2, 1, batch_first=True)(*[tokens(x)] * 3)[0],
            4 * 16 * 2 * 2 + 2 * 16 * 2 * 16,
        ),
        (lambda x: nn.GRU(2, 3)(tokens(x))[0], 16 * 3 * 3 * (2 + 3)),
        (lambda x: nn.Bilinear(2, 2, 5)(tokens(x), tokens(x)), 16 * 5 * 2 * 2),
        (IterNorm(2), 0),
    ],
)
def test_matrix_products_count(function, flops):
    convolution = 2 * 16 * 2 * 9
    assert polynas.measure(Custom(function), (2, 4, 4)).flops == convolution + flops


def test_measuring_leaves_the_module_alone_and_counts_only_what_trains():
    module = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.Dropout().eval())
    module[0].requires_grad_(False)
    assert polynas.measure(module, (1, 4, 4)).params == 4
    assert [layer.training for layer in module] == [True, True, False]
    assert module[1].num_batches_tracked == 0


def test_a_branch_on_values_is_refused():
    with pytest.raises(polynas.InputError, match="cannot be traced"):
        polynas.measure(Custom(lambda x: x if x.sum() > 0 else -x), (2, 4, 4))


@pytest.mark.parametrize(
    "name", ["dpdc", "squeezenet", "sckn", "resnet18", "apolynext-t", "monet-t"]
)
def test_layers_add_up_to_the_whole(name):
    network = polynas.build_model({"model": {"base": name, "width_scale": 0.125}})
    layers, whole = costs_by_layer(network, (3, 32, 32)), polynas.measure(network, (3, 32, 32))
    assert sum(layer.params for layer in layers) == whole.params
    assert sum(layer.flops for layer in layers) == whole.flops
    assert layers[-1].output_shape == (10,)
