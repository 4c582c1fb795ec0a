"""Keeps glibc from handing a step's memory back, only to fault it in again at the next."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_LARGEST_INT = 2**31 - 1

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """For the rest of the process."""
    if _glibc is not None:
        _glibc.mallopt(_M_MMAP_MAX, 0)
        _glibc.mallopt(_M_TRIM_THRESHOLD, _LARGEST_INT)


def return_freed_memory() -> None:
    """After a trial, so that a worker does not stay as large as its largest."""
    if _glibc is not None:
        _glibc.malloc_trim(0)
