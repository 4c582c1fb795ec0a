import pytest
import torch
from torch import nn

import polynas
from tests.helpers import TINY, finish, training, write
from workers.muon import Muon, orthogonalised
from workers.weight_roles import Role, weight_roles


def roles_by_name(network, shape=(3, 8, 8)):
    roles = weight_roles(network, shape)
    return {name: roles[weight] for name, weight in network.named_parameters()}


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_a_step_keeps_the_directions_of_a_gradient_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = u.T @ orthogonalised((u * torch.logspace(3, 2, 8) @ v)[None])[0] @ v.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), rtol=0, atol=1e-4)
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.25
    assert not orthogonalised(torch.zeros(1, *shape)).any()


def test_a_matrix_keeps_its_size_only_where_nothing_but_a_norm_sees_it():
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.Conv2d(4, 4, 3, groups=4),
        nn.Conv2d(4, 4, 1),
        nn.Tanh(),
        nn.BatchNorm2d(4),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    matrices = {k: v for k, v in roles_by_name(network).items() if v is not Role.OTHER}
    assert matrices == {"0.weight": Role.NORMALISED_MATRIX, "3.weight": Role.MATRIX}

    before = [network[at].weight.detach().clone() for at in (0, 3)]
    settings = {"lr": 0.1, "momentum": 0.85, "weight_decay": 5, "bf16": False}
    muon = Muon(list(network.parameters()), weight_roles(network, (3, 8, 8)), **settings)
    network(torch.randn(4, 3, 8, 8)).square().sum().backward()
    muon.step()
    torch.testing.assert_close(network[0].weight.norm(), before[0].norm())
    assert 0.05 < (network[0].weight - before[0]).norm() / before[0].norm() < 0.15
    assert network[3].weight.norm() < 0.7 * before[1].norm()


@pytest.mark.parametrize("base", ["rpolynet18", "dpolynet18", "dpdc", "polynas-tiny", "resnet18"])
def test_scaling_the_matrices_that_keep_their_size_changes_no_logit(base):
    torch.manual_seed(0)
    network = polynas.build_model({"model": {"base": base, "width_scale": 0.25}}).double()
    roles = weight_roles(
        polynas.build_model({"model": {"base": base, "width_scale": 0.25}}), (3, 32, 32)
    )
    for layer in network.modules():
        layer.eps = 1e-30
    x = torch.randn(4, 3, 32, 32).double()

    def logits():
        torch.manual_seed(0)
        return network.train()(x)

    before = logits()
    for weight, role in zip(network.parameters(), roles.values(), strict=True):
        weight.data *= 3 if role is Role.NORMALISED_MATRIX else 1
    assert Role.NORMALISED_MATRIX in roles.values()
    torch.testing.assert_close(logits(), before, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_both_engines_take_the_same_steps(device):
    pytest.importorskip("deepspeed")
    model, data = TINY | {"init": "torch", "conv": "separable"}, {"train_per_class": 20}
    keys = {"recipe": "fast", "epochs": 2, "batch_size": 64, "precision": "fp32", "clip_norm": 0}
    plain, deep = (
        finish(training(model, data, device=device, engine=each, **keys)).checkpoint()
        for each in ("torch", "deepspeed")
    )
    tolerance = 0 if device == "cpu" else 5e-2
    torch.testing.assert_close(deep.weights, plain.weights, rtol=0, atol=tolerance)
    torch.testing.assert_close(deep.optimizer, plain.optimizer, rtol=0, atol=tolerance)


def test_the_fast_recipe_trains_a_users_own_network():
    write(
        "gated.py",
        """
        from torch import nn

        class Gated(nn.Module):
            def __init__(self):
                super().__init__()
                self.left, self.right, self.unused = (nn.Linear(64, 32) for _ in range(3))
                self.frozen = nn.Linear(32, 32).requires_grad_(False)
                self.head = nn.Linear(32, 10)
                nn.init.zeros_(self.right.weight)

            def forward(self, x):
                x = x.flatten(1)
                return self.head(self.frozen(self.left(x) * (1 + self.right(x))))

        def build(input_shape, num_classes):
            return Gated()
        """,
    )
    run = training({"family": "gated:build"}, recipe="fast", epochs=6, ema=0.9, augment=["mixup"])
    frozen = run.network.frozen.weight.clone()
    assert finish(run).history[-1]["val_accuracy"] > 0.9
    assert run.network.right.weight.any()
    assert torch.equal(run.network.frozen.weight, frozen)


@pytest.mark.parametrize("family", ["resnet", "sckn", "alexnet", "squeezenet"])
def test_the_fast_recipe_trains_every_family(family):
    model = {"family": family, "width_scale": 0.125}
    data = {"train_per_class": 20, "image_size": 32, "val_fraction": 0.05}
    history = finish(training(model, data, recipe="fast", epochs=4, batch_size=32)).history
    assert history[-1]["train_loss"] < history[0]["train_loss"]
