"""Builds a folder of C++ for this CPU, once, and loads it."""

import ctypes
import hashlib
import logging
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from polynas.files import atomically, cache_root

# No -ffast-math: a diverged trial is known by its NaNs.
FLAGS = (
    "-std=c++17",
    "-O3",
    "-march=native",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-shared",
    "-fPIC",
)

_log = logging.getLogger(__name__)


def built(folder: Path, flags: Sequence[str], what: str) -> ctypes.CDLL | None:
    """None where it cannot be built, or `POLYNAS_KERNELS=0` says not to. `what` is then slower."""
    if os.environ.get("POLYNAS_KERNELS") == "0":
        return None
    sources = sorted(folder.iterdir())
    file = cache_root() / "kernels" / f"{_fingerprint(sources, flags)}.so"
    try:
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                with atomically(file) as scratch:
                    _compile(sources, flags, scratch)
        return ctypes.CDLL(str(file))
    except (OSError, subprocess.CalledProcessError) as error:
        _log.warning("%s is slower without a C++ compiler: %s", what, error)
        return None


def _compile(sources: Sequence[Path], flags: Sequence[str], target: Path) -> None:
    units = [str(each) for each in sources if each.suffix == ".cpp"]
    command = [os.environ.get("CXX", "c++"), *flags, *units, "-o", str(target)]
    if subprocess.run([*command, "-fopenmp"], capture_output=True).returncode:
        # Apple's clang has OpenMP's vectors but not its threads. A trial uses one thread anyway.
        subprocess.run([*command, "-fopenmp-simd"], check=True, capture_output=True)


def _fingerprint(sources: Sequence[Path], flags: Sequence[str]) -> str:
    """Nodes with unlike CPUs may share one home folder."""
    info = Path("/proc/cpuinfo")
    features = re.search(r"(flags|Features)\s*:.*", info.read_text() if info.exists() else "")
    built_for = (platform.machine(), features and features[0], platform.libc_ver(), tuple(flags))
    source = b"".join(each.read_bytes() for each in sources)
    return hashlib.sha256(source + repr(built_for).encode()).hexdigest()[:16]
