"""How much memory a server may use."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_SHARE = 0.75  # of what is free
_GROUPS = Path("/sys/fs/cgroup")
# In each version of cgroups: where the tree is, and a group's limit and use.
_LEDGERS = (
    (".", "memory.max", "memory.current"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def default_memory_limit() -> int:
    """Most of what is free, within `ulimit -v` and the limits of a container or a scheduler."""
    process, rooms = psutil.Process(), [psutil.virtual_memory().available]
    if sys.platform == "linux":
        rooms += _rooms_in_groups(Path("/proc/self/cgroup"))
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
            rooms.append(limit - process.memory_info().vms)
    return int(_SHARE * min(rooms))


def _rooms_in_groups(memberships: Path) -> Iterator[int]:
    """In this process's own, and all above them."""
    lines = memberships.read_text().splitlines() if memberships.exists() else []
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    groups = {each for group in own for each in (group, *group.parents)}
    for group, (tree, limit, use) in itertools.product(groups, _LEDGERS):
        folder = _GROUPS / tree / group
        with suppress(OSError, ValueError):  # it says "max" if there is no limit
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            most, used = (int((folder / name).read_text()) for name in (limit, use))
            yield most - used + int(counts.get("inactive_file", 0))  # which the kernel would drop
