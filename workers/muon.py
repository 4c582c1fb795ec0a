"""Muon (Jordan et al., 2024) for the weights that mix channels, and AdamW for the rest."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from workers.weight_roles import Role

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_SMALL_SIDE = 128  # up to which three Newton-Schulz steps train as well as four
_ADAMW_SHARE = 0.3  # of the rate
_ADAMW_BETAS = (0.9, 0.999)
_ROW_LENGTH = 3**-0.5  # of a matrix as torch starts it


class Muon(Optimizer):
    """A matrix moves by about `lr` times its own size at each step, whatever its shape.

    One that only norms see keeps its size exactly, in place of weight decay.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        roles: Mapping[Tensor, Role],
        *,
        lr: float,
        momentum: float,
        weight_decay: float,
        bf16: bool,
    ) -> None:
        # Only in a `fused` group does `load_state_dict` put the step counts on the weights' device.
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "fused": True}
        super().__init__(weights, settings)
        self._roles = roles
        self._dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        others: list[Tensor] = []
        alike: dict[tuple[Role, torch.Size], list[Tensor]] = defaultdict(list)
        for weight in (each for each in group["params"] if each.grad is not None):
            role = self._roles[weight]
            (others if role is Role.OTHER else alike[role, weight.shape]).append(weight)
        for (role, _), weights in alike.items():
            self._step_matrices(weights, role, group)
        self._step_others(others, group)

    def _step_matrices(self, weights: list[Tensor], role: Role, group: dict[str, Any]) -> None:
        """Weights of one shape go through every operation together."""
        gradients = _gradients(weights)
        velocities = self._states(weights, "momentum_buffer")
        torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
        ahead = torch._foreach_lerp(gradients, velocities, group["momentum"])  # Nesterov's
        steps = orthogonalised(torch.stack(ahead).flatten(2).to(self._dtype)).float()
        matrices = torch.stack(weights).flatten(2)
        _, rows, columns = matrices.shape
        rate = group["lr"] / math.sqrt(min(rows, columns))  # which is the norm of a step
        if role is Role.NORMALISED_MATRIX:
            sizes = _norms(matrices)
            matrices.addcmul_(steps, sizes, value=-rate)
            matrices *= sizes / _norms(matrices)
        else:
            matrices *= 1 - group["lr"] * group["weight_decay"]
            matrices.sub_(steps, alpha=rate * _ROW_LENGTH * math.sqrt(rows))
        torch._foreach_copy_(weights, matrices.unflatten(2, weights[0].shape[1:]).unbind())

    def _step_others(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        for weight in weights:
            if "step" not in self.state[weight]:
                self.state[weight]["step"] = torch.zeros((), device=weight.device)
        adamw(
            weights,
            _gradients(weights),
            self._states(weights, "exp_avg"),
            self._states(weights, "exp_avg_sq"),
            [],
            [self.state[each]["step"] for each in weights],
            fused=True,
            amsgrad=False,
            beta1=_ADAMW_BETAS[0],
            beta2=_ADAMW_BETAS[1],
            lr=group["lr"] * _ADAMW_SHARE,
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )

    def _states(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(weight)
        return [self.state[each][name] for each in weights]


def orthogonalised(matrices: Tensor) -> Tensor:
    """A batch of matrices with their singular values brought near 1, by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / _norms(matrices).clamp(min=1e-12)
    for _ in range(3 if x.shape[1] <= _SMALL_SIDE else 4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _gradients(weights: list[Tensor]) -> list[Tensor]:
    return cast(list[Tensor], [each.grad for each in weights])


def _norms(matrices: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    return norms
