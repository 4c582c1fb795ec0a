"""Tries a user's block out, so that a fault shows before a search and not as lost trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from polynas.cost.trace import trace
from polynas.errors import ConfigError, InputError
from polynas.models.imported import fault
from polynas.models.users_block import UsersBlock

_BATCH = 2

_passed: set[object] = set()


class _Alone(nn.Module):
    def __init__(self, block: UsersBlock) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.block(x, [])[0]
        return y


def rehearse_users_blocks(network: nn.Module) -> None:
    for block in (each for each in network.modules() if isinstance(each, UsersBlock)):
        plan = block.plan
        key = (type(block.own), str(block.named), plan.inputs, plan.size, plan.width, plan.stride)
        if key not in _passed:
            with torch.random.fork_rng(devices=[]), torch.enable_grad(), _without_onednn():
                _rehearse(UsersBlock(plan, block.named))  # anew, since the other may lack weights
            _passed.add(key)


@contextmanager
def _without_onednn() -> Iterator[None]:
    """It can crash in the gradient of a narrow shortcut. Training has a way round that."""
    onednn: Any = torch.backends.mkldnn
    before, onednn.enabled = onednn.enabled, False
    try:
        yield
    finally:
        onednn.enabled = before


def _rehearse(block: UsersBlock) -> None:
    named, alone = block.named, _Alone(block)
    x = torch.randn(_BATCH, block.plan.inputs, *block.plan.size, requires_grad=True)
    given = x.contiguous(memory_format=torch.channels_last).clone()  # as in training
    try:
        y = alone(given)
        if not torch.equal(given, x):
            raise named.broke_contract("changes x or z in place, though other layers need them")
        y.sum().backward()
    except ConfigError:
        raise
    except Exception as error:
        raise named.broke_contract(
            f"could not take a training step on an x of {tuple(x.shape)}: "
            f"{fault(error, named.block)}"
        ) from error
    try:
        trace(alone, x.shape[1:])
    except InputError as error:
        cause = fault(error.__cause__ or error, named.block)
        raise named.broke_contract(
            f"cannot be costed, since it may branch on shapes but not on values: {cause}"
        ) from error
