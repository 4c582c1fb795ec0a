"""The two engines that take an optimiser step. From one seed they give the same losses."""

import importlib.util
import os
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from polynas.config.train import TrainConfig
from polynas.errors import ConfigError
from workers import distributed


class Engine(Protocol):
    def forward(self, images: Tensor) -> Tensor: ...

    def step(self, loss: Tensor) -> None: ...

    def close(self) -> None: ...


class TorchEngine:
    def __init__(self, network: nn.Module, optimizer: Optimizer, train: TrainConfig) -> None:
        self._network = network
        self._optimizer = optimizer
        self._clip_norm = train.clip_norm

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self._network(images)
        return logits

    def step(self, loss: Tensor) -> None:
        loss.backward()
        _clip(self._network, self._clip_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def close(self) -> None:
        pass


class DeepSpeedEngine:
    def __init__(self, network: nn.Module, optimizer: Optimizer, train: TrainConfig) -> None:
        on_gpu = next(network.parameters()).is_cuda
        os.environ.setdefault("DS_ACCELERATOR", "cuda" if on_gpu else "cpu")
        import deepspeed  # reads the variable above, and takes seconds

        # Otherwise the first start on a CPU compiles, for over a minute, a shortcut for ranks that
        # share memory.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        distributed.join_alone(on_gpu=on_gpu)
        self._clip_norm = train.clip_norm
        self._engine, *_ = deepspeed.initialize(
            model=network,
            optimizer=optimizer,
            config={
                "train_micro_batch_size_per_gpu": max(train.batch_size // distributed.size(), 1),
                # DeepSpeed's default is to clip at 1, which the paper's recipe does not.
                "gradient_clipping": (distributed.size() > 1 and train.clip_norm) or 0.0,
                # No bf16 here: that mode casts BatchNorm too. The network does its own autocast.
                "zero_optimization": {"stage": zero_stage(train)},
                "zero_allow_untested_optimizer": True,
                "steps_per_print": 2**62,
                "timers": {"throughput": {"enabled": False}},  # it waits for the GPU at each step
            },
        )
        # Alone, it would still copy every gradient into one buffer and back.
        self._engine.enable_backward_allreduce = distributed.size() > 1

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self._engine(images)
        return logits

    def step(self, loss: Tensor) -> None:
        self._engine.backward(loss)
        # DeepSpeed's own clipping waits for the GPU, and goes weight by weight.
        if distributed.size() == 1:
            _clip(self._engine.module, self._clip_norm)
        self._engine.step()

    def close(self) -> None:
        self._engine.destroy()


def require_engine(name: str) -> None:
    if name == "deepspeed" and not _has_deepspeed():
        problem = "DeepSpeed is not installed. Install it, or use 'torch' or 'auto'."
        raise ConfigError(("train", "engine"), problem)


def engine_class(name: str, device: torch.device) -> type[TorchEngine | DeepSpeedEngine]:
    require_engine(name)
    prefers_deepspeed = device.type == "cuda" and _has_deepspeed()
    if name == "deepspeed" or distributed.size() > 1 or (name == "auto" and prefers_deepspeed):
        return DeepSpeedEngine
    return TorchEngine


def zero_stage(train: TrainConfig) -> int:
    """One rank has no one to share its optimiser's state with."""
    return train.zero if distributed.size() > 1 else 0


def _clip(network: nn.Module, largest_norm: float | None) -> None:
    if largest_norm is not None:
        nn.utils.clip_grad_norm_(network.parameters(), largest_norm, foreach=True)


def _has_deepspeed() -> bool:
    return importlib.util.find_spec("deepspeed") is not None
