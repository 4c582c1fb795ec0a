"""How much memory a server may use."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

_SHARE = 0.75  # of what is free
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_memory_limit() -> int:
    """Most of what is free, within a container's limit and `ulimit -v`."""
    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available]
    for file in _GROUP_LIMITS:
        with suppress(OSError, ValueError):  # it says "max" if there is none
            rooms.append(int(Path(file).read_text()) - used.rss)
    if sys.platform == "linux" and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        rooms.append(limit - used.vms)
    return int(_SHARE * min(rooms))
