"""A user's own network with the swaps for encryption, made as it runs.

Calls are swapped and not layers, since one ReLU layer often serves several places, and many
networks call a function instead.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from polynas.errors import RunError
from polynas.models.layers import PolyActivation

_ACTIVATIONS = """
    relu relu6 leaky_relu prelu rrelu elu celu selu gelu silu mish hardswish hardtanh hardsigmoid
    sigmoid tanh softplus softsign threshold clamp clamp_min clip
""".split()  # noqa: SIM905
_SHARE_CHANGING = 0.25  # of the places, at any time
_UNLIKE_PASSES = (
    "with he: true, a network must call the same activations in every pass. "
    "Leave out what differs in training, such as an auxiliary head or skipped blocks."
)
_LEAST_SLOPE = 1e-3  # since training divides by it, and a dead ReLU has none
_BOUND = 2  # of ax/b, in training
_WIDENING = 1.5  # of the inputs that a polynomial is fitted to. A flatter one explodes less.


def _averaging(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def average(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        **_: Any,
    ) -> Tensor:
        if dilation not in (1, (1,), (1, 1), [1, 1]):
            raise ValueError("he: true has no swap for a dilated max pool")
        return pool(input, kernel_size, stride or kernel_size, padding, ceil_mode, False)

    return average


_AVERAGES: dict[str, Callable[..., Tensor]] = {
    "max_pool1d": _averaging(functional.avg_pool1d),
    "max_pool2d": _averaging(functional.avg_pool2d),
    "adaptive_max_pool1d": lambda x, size, **_: functional.adaptive_avg_pool1d(x, size),
    "adaptive_max_pool2d": lambda x, size, **_: functional.adaptive_avg_pool2d(x, size),
    "amax": torch.mean,
}


class Call(NamedTuple):
    """Of an activation or a max pool."""

    name: str
    is_on_the_input: bool  # and not on weights alone
    overwrites_a_part: bool  # of a larger tensor

    @property
    def is_an_activation(self) -> bool:
        return self.is_on_the_input and self.name in _ACTIVATIONS


# It gives None for a call that is to go on as it was written.
Swap = Callable[[Call, Callable[..., Tensor], tuple[Any, ...], dict[str, Any]], Tensor | None]


class _FromTheInput(Tensor):
    """Whatever is computed from one is one too."""


class _Swapping(TorchFunctionMode):
    def __init__(self, swap: Swap) -> None:
        super().__init__()
        self._swap = swap
        self._overwritten: dict[int, tuple[Tensor, Tensor]] = {}  # by id, it and its new value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, written = dict(kwargs or {}), getattr(func, "__name__", "")
        if self._overwritten:
            args, kwargs = tree_map_only(Tensor, self._latest, (args, kwargs))
        if written == "pad" and kwargs.get("value") == -math.inf:  # for a max pool
            kwargs["value"] = 0
        if (name := written.strip("_")) not in _ACTIVATIONS and name not in _AVERAGES:
            return func(*args, **kwargs)
        x, *rest = args or [kwargs.pop("input")]
        is_in_place, whole = written.endswith("_") or bool(kwargs.get("inplace")), x._base
        is_a_part = whole is not None and whole.numel() > x.numel()
        call = Call(name, isinstance(x, _FromTheInput), is_in_place and is_a_part)
        # A square needs its input for the backward pass, so that cannot really be overwritten.
        original = (lambda x, *y, **z: func(x.clone(), *y, **z)) if is_in_place else func
        if (result := self._swap(call, original, (x, *rest), kwargs)) is None:
            return func(x, *rest, **kwargs)
        if is_in_place:
            self._overwritten[id(x)] = x, result
        return result

    def _latest(self, x: Tensor) -> Tensor:
        return self._latest(self._overwritten[id(x)][1]) if id(x) in self._overwritten else x


def calls_in(network: nn.Module, shape: Sequence[int]) -> tuple[Call, ...]:
    """In the order of one inference."""
    calls = []

    def note(call: Call, *_: Any) -> None:
        if call.is_on_the_input and call.overwrites_a_part:
            raise ValueError(f"he: true has no swap for {call.name} in place on a slice")
        calls.append(call)

    like = next(network.parameters(), torch.empty(0))
    inputs = torch.zeros(2, *shape, device=like.device).as_subclass(_FromTheInput)
    with torch.no_grad(), _Swapping(note):
        network.eval()(inputs)
    network.train()
    return tuple(calls)


class Swapped(nn.Module):
    """Its max pools average, and each activation is a polynomial or nothing, as `kinds` says.

    While `progress` is under 1, the later places still do what they did.
    """

    def __init__(self, original: nn.Module, calls: Sequence[Call], kinds: Sequence[str]) -> None:
        super().__init__()
        self.original, self._calls, self.progress = original, calls, 1.0
        self.overshoots: list[Tensor] = []
        """Of the last training pass: for each polynomial, how far ax/b went beyond ±1."""
        places = (place for place, call in enumerate(calls) if call.is_an_activation)
        kept = (x for x, kind in zip(places, itertools.cycle(kinds)) if kind == "poly")
        self.polynomials = nn.ModuleDict({str(place): PolyActivation() for place in kept})

    @property
    def activations(self) -> int:
        """How many the original has."""
        return sum(each.is_an_activation for each in self._calls)

    def forward(self, x: Tensor) -> Tensor:
        self.overshoots = []
        return self._run(x, self._blended)

    @torch.no_grad()
    def fit_polynomials(self, images: Tensor) -> None:
        """Each to the activation that it replaces, by least squares over that one's inputs."""

        def fit(place: int, original: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
            if str(place) in self.polynomials:
                polynomial, x = self.polynomials[str(place)], _WIDENING * args[0]
                y = original(x, *args[1:], **kwargs).double().flatten()
                powers = torch.vander(x.double().flatten(), 3)
                best = torch.linalg.pinv(powers.T @ powers) @ (powers.T @ y)
                best[1] = best[1].abs().clamp(min=_LEAST_SLOPE).copysign(best[1])
                for weight, value in zip(polynomial.parameters(), best, strict=True):
                    weight.fill_(value)
            return original(*args, **kwargs)

        self.eval()._run(images, fit)

    def _run(self, x: Tensor, at_place: Callable[..., Tensor]) -> Tensor:
        expected = enumerate(self._calls)

        def swap(call: Call, *written: Any) -> Tensor | None:
            place, known = next(expected, (0, None))
            if known is None or known.name != call.name:
                raise RunError(_UNLIKE_PASSES)
            return at_place(place, *written) if known.is_on_the_input else None

        with _Swapping(swap):
            logits: Tensor = self.original(x)
        if next(expected, None):
            raise RunError(_UNLIKE_PASSES)
        return logits

    def _blended(
        self, place: int, original: Callable[..., Tensor], args: Any, kwargs: Any
    ) -> Tensor:
        start = place / len(self._calls) * (1 - _SHARE_CHANGING)
        if (share := (self.progress - start) / _SHARE_CHANGING) <= 0:
            return original(*args, **kwargs)
        if average := _AVERAGES.get(self._calls[place].name):
            new = average(*args, **kwargs)
        elif str(place) in self.polynomials:
            new = self._polynomial(self.polynomials[str(place)], args[0])
        else:
            new = args[0].clone()
        return new if share >= 1 else original(*args, **kwargs).lerp(new, share)

    def _polynomial(self, polynomial: nn.Module, x: Tensor) -> Tensor:
        """In training it goes straight on far out, or one outlier would swamp every later norm."""
        if not self.training:
            return cast(Tensor, polynomial(x))
        a, b, c = polynomial.parameters()
        bend = x * (a / b).to(x.dtype)
        bounded = functional.hardtanh(bend, -_BOUND, _BOUND)
        self.overshoots.append((bend.abs().flatten(1).amax(dim=1).float() - 1).relu().mean())
        return torch.addcmul(x, x, bounded) * b.to(x.dtype) + c.to(x.dtype)
