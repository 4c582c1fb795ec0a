"""A network's training pass: as it is, replayed from a CUDA graph, or compiled."""

import gc
import logging
import traceback
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from polynas.errors import cause_of
from workers.settling import statistics_restored
from workers.speed.pooling import safe_pooling

# Cautious estimates for a GPU. On an H100, ten separable blocks compile in over a minute.
_SHARE_SAVED = 0.25
_SECONDS_TO_COMPILE = 30
_SECONDS_FOR_EACH_CONVOLUTION = 2
_MARGIN = 2  # early stopping may end the trial before the saving comes

_log = logging.getLogger(__name__)


class _Pass(nn.Module):
    """Autocast is inside it. Around a capture or a compiling, it would reach the backward pass."""

    def __init__(self, network: nn.Module, bf16: bool) -> None:
        super().__init__()
        self.network, self._bf16 = network, bf16

    def forward(self, images: Tensor) -> Tensor:
        device = images.device.type
        casting = torch.autocast(device, torch.bfloat16, self._bf16, cache_enabled=False)
        with casting, safe_pooling(images):
            logits: Tensor = self.network(images)
        return logits


class Stepper(nn.Module):
    """What an engine wraps, so that the pass can be changed under it."""

    def __init__(self, network: nn.Module, *, bf16: bool) -> None:
        super().__init__()
        self.network, self._bf16 = network, bf16
        self.is_compiled = False
        self._run: Callable[[Tensor], Tensor] = self._plain().forward
        self._shape = torch.Size()  # of the batches that `_run` is for
        self._has_used_the_compiler = False

    def forward(self, images: Tensor) -> Tensor:
        return self._run(images)

    def capture(self, images: Tensor) -> None:
        """Record the forward and backward passes, so that a step costs the host two launches."""

        def record() -> Callable[[Tensor], Tensor]:
            # It replaces its module's `forward`, and refuses one that has an engine's hooks.
            holder = self._plain()
            with torch.cuda.stream(torch.cuda.current_stream()):  # a failure leaves it on another
                torch.cuda.make_graphed_callables(
                    holder, (images.clone(),), allow_unused_input=True
                )
            return holder.forward

        self._adopt(record, images, "captured as a CUDA graph")

    def compile_for(self, images: Tensor) -> None:
        def build() -> Callable[[Tensor], Tensor]:
            self._has_used_the_compiler = True
            mode = "reduce-overhead" if images.is_cuda else None
            compiled = torch.compile(self._plain().forward, dynamic=False, mode=mode)
            # The work happens at the first call, and so would a failure.
            weights = [each for each in self.network.parameters() if each.requires_grad]
            torch.autograd.grad(compiled(images).sum(), weights, allow_unused=True)
            return cast(Callable[[Tensor], Tensor], compiled)

        self.is_compiled = self._adopt(build, images, "compiled")
        gc.collect()  # the graph that this replaces must go before the compiler captures its own

    def close(self) -> None:
        """torch would keep the code and its GPU memory, and stop compiling after a few networks."""
        self._run = self._plain().forward
        if self._has_used_the_compiler:
            torch.compiler.reset()

    def _plain(self) -> _Pass:
        return _Pass(self.network, self._bf16)

    def _adopt(
        self, make: Callable[[], Callable[[Tensor], Tensor]], images: Tensor, done: str
    ) -> bool:
        """Speed is never worth a trial, so on failure the pass stays as it was."""
        if self._shape != images.shape:
            self._run, self._shape, self.is_compiled = self._plain().forward, images.shape, False
        # An old graph is in a cycle, and to collect it in mid-capture ruins the new one:
        # github.com/pytorch/pytorch/pull/161037.
        gc.collect()
        try:
            with statistics_restored(self.network.train()):  # which trial runs move
                self._run = make()
        except Exception as error:
            traceback.print_exc()
            cause = cause_of(error)
            _log.warning("Training is slower, since the network could not be %s: %s.", done, cause)
            return False
        return True


def compiling_pays(network: nn.Module, seconds_left: float) -> bool:
    """Whether a training on a GPU that has that long to go would end sooner for compiling now."""
    convolutions = sum(isinstance(each, nn.Conv2d) for each in network.modules())
    price = _SECONDS_TO_COMPILE + _SECONDS_FOR_EACH_CONVOLUTION * convolutions
    return _SHARE_SAVED * seconds_left > _MARGIN * price
