"""A moving average of a network's weights and running statistics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_RAMP = 10  # early on, it looks back over a tenth of the steps, and so forgets the start


class WeightAverage:
    """The network holds the average between epochs, so that is what is measured and saved.

    With a `decay` of 0 there is no average, and this does nothing.
    """

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._network, self._decay = network, decay
        self._held = self._tensors()
        # Whichever the network does not hold: between epochs, the weights that training moves.
        self.spare = {name: each.detach().clone() for name, each in self._held.items()}

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Inside, the network has the weights that training moves."""
        self._held = self._tensors()
        self.swap()
        try:
            yield
        finally:
            self.swap()

    def restore(self, average: dict[str, Tensor]) -> None:
        if self._decay:
            self._network.load_state_dict(average, strict=False)

    def discard(self) -> None:
        """From now on the network has the weights that training moves."""
        self.swap()
        self._decay, self._held, self.spare = 0, {}, {}

    @torch.no_grad()
    def update(self, step: int) -> None:
        """After that step, counted from 0 over the whole training."""
        if self._held:
            decay = min(self._decay, step / (step + _RAMP))
            torch._foreach_lerp_(list(self.spare.values()), list(self._held.values()), 1 - decay)

    @torch.no_grad()
    def swap(self) -> None:
        for name, tensor in self._held.items():
            spare, self.spare[name] = self.spare[name], tensor.detach().clone()
            tensor.copy_(spare)

    def _tensors(self) -> dict[str, Tensor]:
        state = self._network.state_dict(keep_vars=True) if self._decay else {}
        once = {each: name for name, each in state.items() if each.is_floating_point()}
        return {name: each for each, name in once.items()}  # a shared weight has several names
