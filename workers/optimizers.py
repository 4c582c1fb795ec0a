"""The optimisers that `train.optimizer` names. Each has one group, and so one rate to schedule."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from polynas.config.train import TrainConfig
from workers.muon import Muon
from workers.weight_roles import Role


class Trainee(NamedTuple):
    network: nn.Module  # as it was built
    roles: Callable[[nn.Module], dict[Tensor, Role]]
    bf16: bool
    fused: bool  # a fused optimiser needs every weight to have a gradient from the first step on

    @property
    def weights(self) -> list[nn.Parameter]:
        return [each for each in self.network.parameters() if each.requires_grad]


def make_optimizer(trainee: Trainee, train: TrainConfig) -> Optimizer:
    return _OPTIMIZERS[train.optimizer](trainee, train)


def _sgd(trainee: Trainee, train: TrainConfig) -> Optimizer:
    return torch.optim.SGD(
        trainee.weights,
        train.lr,
        momentum=train.momentum,
        weight_decay=train.weight_decay,
        fused=trainee.fused or None,
    )


def _adamw(trainee: Trainee, train: TrainConfig) -> Optimizer:
    return torch.optim.AdamW(
        trainee.weights, train.lr, weight_decay=train.weight_decay, fused=trainee.fused or None
    )


def _muon(trainee: Trainee, train: TrainConfig) -> Optimizer:
    return Muon(
        trainee.weights,
        trainee.roles(trainee.network),
        lr=train.lr,
        momentum=train.momentum,
        weight_decay=train.weight_decay,
        bf16=trainee.bf16,
    )


_OPTIMIZERS: dict[str, Callable[[Trainee, TrainConfig], Optimizer]] = {
    "sgd": _sgd,
    "adamw": _adamw,
    "muon": _muon,
}
