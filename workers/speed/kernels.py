"""Calls the kernels in cpp/, which need none of torch."""

import ctypes
import functools
from pathlib import Path

import torch
from torch import Tensor

from polynas import native


@functools.cache
def library() -> ctypes.CDLL | None:
    return native.built(Path(__file__).with_name("cpp"), native.FLAGS, "Training")


def takes(x: Tensor) -> bool:
    return (
        x.is_cpu
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.is_contiguous(memory_format=torch.channels_last)
        and x.numel() > 0
    )


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def call(name: str, like: Tensor, *arguments: Tensor | float | None) -> None:
    """Run a kernel over tensors of `like`'s shape. Nothing checks that they have it."""
    samples, channels, height, width = like.shape
    is_bf16, threads = like.dtype == torch.bfloat16, torch.get_num_threads()
    shape = (ctypes.c_int64 * 6)(samples, height, width, channels, is_bf16, threads)
    getattr(library(), f"run_{name}")(shape, *map(_for_c, arguments))


def _for_c(value: Tensor | float | None) -> object:
    if value is None or type(value) is int:  # first, since `isinstance` with a tensor is slow
        return ctypes.c_int64(value or 0)
    if isinstance(value, float):
        return ctypes.c_double(value)
    return ctypes.c_void_p(value.data_ptr())
