"""Builds the kernels in cpp/ for this CPU, once, and calls them. They need none of torch."""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import re
import subprocess
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor

from polynas.files import atomically, cache_root

_SOURCES = sorted(Path(__file__).with_name("cpp").iterdir())
# No -ffast-math: a diverged trial is known by its NaNs.
_FLAGS = (
    "-std=c++17",
    "-O3",
    "-march=native",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-fopenmp",
    "-shared",
    "-fPIC",
)

_log = logging.getLogger(__name__)


@functools.cache
def library() -> ctypes.CDLL | None:
    """None where it cannot be built, or `POLYNAS_KERNELS=0` says not to."""
    if os.environ.get("POLYNAS_KERNELS") == "0":
        return None
    file = cache_root() / "kernels" / f"{_fingerprint()}.so"
    try:
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                with atomically(file) as scratch:
                    units = (each for each in _SOURCES if each.suffix == ".cpp")
                    command = [os.environ.get("CXX", "c++"), *_FLAGS, *units, "-o", scratch]
                    subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return ctypes.CDLL(str(file))
    except (OSError, subprocess.CalledProcessError) as error:
        _log.warning("Training is slower without a C++ compiler that has OpenMP: %s", error)
        return None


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


def _fingerprint() -> str:
    """Nodes with unlike CPUs may share one home folder."""
    info = Path("/proc/cpuinfo")
    features = re.search(r"(flags|Features)\s*:.*", info.read_text() if info.exists() else "")
    built_for = (platform.machine(), features and features[0], platform.libc_ver(), _FLAGS)
    source = b"".join(each.read_bytes() for each in _SOURCES)
    return hashlib.sha256(source + repr(built_for).encode()).hexdigest()[:16]
