"""Small networks with random weights, and users' own modules, for the compiler's tests."""

import functools

import torch
from torch import nn
from torch.nn import functional

from polynas.config.families import InputShape, parse_model


def random_network(model, shape=(2, 4, 4), classes=3, seed=0):
    """As if trained: no gate is shut, and the running statistics fit the inputs."""
    torch.manual_seed(seed)
    shape = InputShape(*shape)
    network = parse_model(model | {"he": True}).canonical(shape).build(shape, classes)
    for name, weight in network.named_parameters():
        if name.endswith(("alpha", "theta", ".a")):
            nn.init.uniform_(weight, 0.05, 0.2)
        elif weight.ndim == 1 or name.endswith("position") or not weight.any():
            weight.data += 0.2 * torch.randn_like(weight)
    for _ in range(25):
        network(torch.randn(16, *shape))
    return network.eval()


class Own(nn.Module):
    """`function(self, x)`, for x of 4×6×6."""

    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.function = function
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.odd = nn.Conv2d(4, 6, (3, 2), stride=(2, 1), dilation=(1, 2), groups=2)
        self.same = nn.Conv2d(4, 4, 3, padding="same", padding_mode="reflect")
        self.line = nn.Conv1d(4, 3, 3, stride=2)
        self.up = nn.ConvTranspose2d(4, 2, 2, stride=2)
        self.channels = nn.Linear(4, 4)
        self.flat = nn.Linear(144, 5)
        self.norm = nn.BatchNorm1d(5).eval()
        self.matrix = nn.Parameter(torch.randn(4, 4))
        self.mask = nn.Parameter(torch.randn(6, 6))

    def forward(self, x):
        return self.function(self, x)


def _in_place(m, x):
    y = m.conv(x)
    y *= x
    y[:, 0] = y[:, 1] * x[:, 2]
    return y.add_(1)


def _gated(m, x):
    first, second = m.conv(x).chunk(2, dim=1)
    return first * second


def _attention(m, x):
    rows = x[:, :, 0]
    return rows @ rows.mT


# The depth that each should take, and the function.
OWN = {
    "identity": (0, lambda m, x: x),
    "square": (1, lambda m, x: x * x + 1),
    "quadratic": (2, lambda m, x: 0.3 * (y := m.conv(x)) ** 2 + 2 * y - 1),
    "fifth power": (4, lambda m, x: m.conv(x).pow(5)),
    "rsub and div": (2, lambda m, x: (1 - m.conv(x)) / 3 * torch.sub(x, m.conv(x), alpha=2)),
    "shallowest first": (2, lambda m, x: m.conv(x) * x * x),
    "strides and groups": (1, lambda m, x: m.odd(x)),
    "reflection": (1, lambda m, x: m.same(x)),
    "sequence": (2, lambda m, x: m.line(x[:, :, 0]).square()),
    "transposed": (2, lambda m, x: m.up(x).square()),
    "pool of a product": (3, lambda m, x: m.conv(functional.avg_pool2d(m.conv(x) * x, 3, 2, 1))),
    "uneven pool": (1, lambda m, x: functional.avg_pool2d(x, 3, 2, 1, True, False)),
    "adaptive pool": (1, lambda m, x: functional.adaptive_avg_pool2d(m.conv(x), 4)),
    "squeeze and excite": (2, lambda m, x: x * m.channels(x.mean((2, 3)))[:, :, None, None]),
    "channels last": (2, lambda m, x: m.channels(x.permute(0, 2, 3, 1)).square().movedim(3, 1)),
    "perceptron": (2, lambda m, x: m.norm(m.flat(x.flatten(1))).square()),
    "concatenation": (3, lambda m, x: m.conv(torch.cat([x[:, :1], _gated(m, x), x[:, 3:]], 1))),
    "shuffle": (1, lambda m, x: m.conv(x.view(-1, 2, 2, 6, 6).transpose(1, 2).reshape(x.shape))),
    "mask": (2, lambda m, x: (m.conv(x) * m.mask + m.mask) * x),
    "constant": (2, lambda m, x: (torch.ones_like(x) + m.conv(x)) * x),
    "padding": (1, lambda m, x: functional.pad(x, (1, 0, 0, 2), value=0.5).flip(3)),
    "matrix first": (1, lambda m, x: m.matrix @ x.flatten(2)),
    "einsum": (1, lambda m, x: torch.einsum("bchw,dc->bdhw", x, m.matrix)),
    "sum of channels": (2, lambda m, x: (x * x).sum(1, keepdim=True).flatten(2).mean(-1)),
    "keywords": (
        2,
        lambda m, x: torch.pow(torch.flatten(input=m.conv(x), start_dim=1), exponent=2),
    ),
    "device": (2, lambda m, x: m.conv(x.to(x.device)) * (x + torch.ones(6, device=x.device))),
    "expand_as": (2, lambda m, x: x * m.channels(x.mean((2, 3))).view(-1, 4, 1, 1).expand_as(x)),
    "type_as": (1, lambda m, x: m.mask.type_as(x).expand_as(x) * x),
    "power series": (3, lambda m, x: sum(m.matrix[0, n] * x**n for n in range(3)) * x),
    "ones beside": (1, lambda m, x: torch.cat([x, torch.ones_like(x)], 1)),
    "upsampling": (1, lambda m, x: functional.interpolate(m.conv(x), (9, 12), mode="bilinear")),
    "long sum": (1, lambda m, x: sum(0.5 * x for _ in range(1100))),
    "doubling": (1, lambda m, x: functools.reduce(lambda y, _: y + 0.1 * y, range(40), x)),
    "in place": (5, _in_place),
    "attention": (3, _attention),
}
