"""Networks as people write them, for the 1×8×8 digits."""

import safetensors.torch
import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def quadratic(x):
    return x + 0.1 * x * x


class RowByRow(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell(8, 16)

    def forward(self, x):
        state = None
        for row in x[:, 0].unbind(1):
            state = self.cell(row, state)
        return state[0] if isinstance(state, tuple) else state


class Cubic(nn.Module):
    def __init__(self, powers):
        super().__init__()
        self.coefficients = nn.Parameter(torch.tensor([0.5, 0.25, 0.01, -0.02]))
        self.register_buffer("exponents", torch.arange(4.0))
        self.powers = powers

    def forward(self, x):
        return (self.powers(x, self.exponents) * self.coefficients).sum(-1)


POWERS = {
    "loop": lambda x, _: torch.stack([x**i for i in range(4)], -1),
    "arange": lambda x, _: x[..., None] ** torch.arange(4),
    "buffer": lambda x, exponents: torch.pow(x[..., None], exponents),
    "on its device": lambda x, _: x[..., None] ** torch.arange(4, device=x.device),
    "loop over a tensor": lambda x, _: torch.stack([x**i for i in torch.arange(4)], -1),
    "vander": lambda x, _: torch.linalg.vander(x, N=4),
    "cumprod": lambda x, _: functional.pad(torch.stack([x] * 3, -1).cumprod(-1), (1, 0), value=1),
}
QUADRATICS = {
    "scripted function": lambda: Apply(torch.jit.script(quadratic)),
    "scripted module": lambda: torch.jit.script(Apply(quadratic)),
    "compiled function": lambda: Apply(torch.compile(mode="default")(quadratic)),
    "compiled module": lambda: torch.compile(Apply(quadratic)),
    "addcmul": lambda: Apply(lambda x: torch.addcmul(x, x, x, value=0.1)),
    "lerp": lambda: Apply(lambda x: x.lerp(x * x, 0.1)),
    "prod": lambda: Apply(lambda x: torch.stack([x, 1 + 0.1 * x]).prod(0)),
}
WRAPPERS = {
    "weight_norm": nn.utils.weight_norm,
    "spectral_norm": nn.utils.spectral_norm,
    "parametrized": parametrizations.weight_norm,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
}


def _around(middle, features=72, wrapper=lambda layer: layer):
    return nn.Sequential(wrapper(nn.Conv2d(1, 2, 3)), middle, nn.Flatten(), nn.Linear(features, 10))


def recurrent(shape, classes, cell):
    return nn.Sequential(RowByRow(getattr(nn, cell)), nn.Linear(16, classes))


def cubic(shape, classes, powers):
    return _around(Cubic(POWERS[powers]))


def square(shape, classes, form):
    return _around(QUADRATICS[form]())


def compiled(shape, classes):
    return torch.compile(nn.Sequential(nn.Flatten(), nn.Linear(64, classes)))


def wrapped(shape, classes, wrapper):
    return _around(Apply(quadratic), wrapper=WRAPPERS[wrapper])


def uneven_max_pool(shape, classes):
    return _around(nn.AdaptiveMaxPool2d(4), 32)


class Ordinary(nn.Module):
    """Three activations, written in three ways, and a gate that is none."""

    def __init__(self, classes):
        super().__init__()
        self.relu, self.gate = nn.ReLU(inplace=True), nn.Parameter(torch.zeros(()))
        self.first, self.second, self.third = (
            nn.Sequential(nn.Conv2d(inputs, 8, 3, padding=1), nn.BatchNorm2d(8))
            for inputs in (1, 8, 8)
        )
        self.head = nn.Linear(128, classes)

    def forward(self, x):
        x = functional.max_pool2d(self.relu(self.first(x)), 2)
        y = self.second(x)
        y.relu_()
        y = self.third(y) * self.gate.sigmoid()
        y += x
        return self.head(functional.gelu(y).flatten(1))


def ordinary(shape, classes, weights=None):
    network = Ordinary(classes)
    if weights:
        network.load_state_dict(safetensors.torch.load_file(weights))
    return network


class GeneralisedMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.p = nn.Parameter(torch.tensor(3.0))

    def forward(self, x):
        return x.clamp(min=1e-6).pow(self.p).pow(1 / self.p)


class Sometimes(nn.Module):
    def forward(self, x):
        return x if self.training else x.relu()


ODD = {
    "learned power": GeneralisedMean,
    "skipped": Sometimes,
    "slice": lambda: Apply(lambda x: (x[:, :1].relu_(), x)[1]),
    "dilated": lambda: nn.MaxPool2d(3, 1, 1, dilation=2),
    "dead": lambda: Apply(lambda x: x + (x - 100).relu()),
    "padded": lambda: nn.Sequential(nn.ConstantPad2d((0, 1, 0, 1), -torch.inf), nn.MaxPool2d(2, 1)),
}


def odd(shape, classes, form):
    return _around(ODD[form](), 32 if form == "dilated" else 72)


def begun(shape, classes, how):
    if how == "seeded":
        torch.manual_seed(0)
    if how == "loaded whole":
        return torch.load("whole.pt", weights_only=False)
    network = _around(nn.Sequential(nn.BatchNorm2d(2), nn.ReLU()))
    if how == "tried on zeros":
        network(torch.zeros(1, *shape))
    if how == "loaded, with a new stem":
        network[3].weight.data = torch.linspace(-1, 1, 720).view(10, 72)
    return network


def with_its_own_key(shape, classes, he=False):
    return _around(Apply(quadratic) if he else nn.ReLU())


def published(shape, classes, name, **keys):
    if name.startswith("timm/"):
        return timm.create_model(name[5:], num_classes=classes, **keys)
    return torchvision.models.get_model(name, num_classes=classes)
