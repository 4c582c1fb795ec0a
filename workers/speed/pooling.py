"""Keeps clear of a wrong gradient in padded average pooling, on CUDA with channels last.

torch 2.11 to 2.13 have it: github.com/pytorch/pytorch/issues/188344.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_HAS_THE_FAULT = torch.__version__ < "2.14"  # torch compares these as versions


def safe_pooling(images: Tensor) -> AbstractContextManager[Any]:
    """A mode, since a user's network may pool by a function as well as by a layer."""
    return _PadsFirst() if _is_at_risk(images) else nullcontext()


def _is_at_risk(images: Tensor) -> bool:
    return _HAS_THE_FAULT and images.is_cuda


class _PadsFirst(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_average if func is functional.avg_pool2d else func)(*args, **kwargs or {})


def _average(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: int | tuple[int, ...] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    sides = [padding] if isinstance(padding, int) else padding
    down, across = sides[0], sides[-1]
    if (down or across) and (ceil_mode or not count_include_pad):
        input = input.contiguous()  # here zeros would change the result, and the layout does not
    elif down or across:
        input, padding = functional.pad(input, (across, across, down, down)), 0
    options = (ceil_mode, count_include_pad, divisor_override)
    return functional.avg_pool2d(input, kernel_size, stride or kernel_size, padding, *options)
