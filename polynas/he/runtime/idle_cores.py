"""How many cores no other process is using.

The kernels' threads wait for each other thousands of times in an input. On a busy core each wait
lasts until the scheduler comes round, so there one thread is many times as fast as two.
"""

import os
import time

import psutil

_LEAST_SECONDS = 0.1  # to judge by, since the system counts in hundredths


class IdleCores:
    def __init__(self) -> None:
        self._since, self._taken = _clocks(), 0.0

    def of(self, wanted: int) -> int:
        """By the time since it was last asked. At least one."""
        if time.monotonic() - self._since[0] >= _LEAST_SECONDS:
            now = _clocks()
            seconds, others = now[0] - self._since[0], now[1] - self._since[1]
            self._since, self._taken = now, others / seconds
        return max(min(wanted, round(len(_own_cores()) - self._taken)), 1)


def _clocks() -> tuple[float, float]:
    """The time, and the seconds that other processes have had on our cores, unless niced."""
    now, cores = time.monotonic(), psutil.cpu_times(percpu=True)
    ours = (x for number, x in enumerate(cores) if number in _own_cores())
    return now, sum(each.user + each.system for each in ours) - time.process_time()


def _own_cores() -> set[int]:
    everything = set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else everything
