"""Measures batch-1 inference on one core of this machine."""

import functools
import platform
import re
import time
from pathlib import Path

import torch

from polynas.config.families import InputShape, ModelConfig

_RUNS = (3, 30)  # the fewest and the most
_SECONDS = 0.05  # to spend on more than the fewest


def latency_ms(config: ModelConfig, shape: InputShape, classes: int) -> float:
    """The fastest of several runs, in float32.

    It counts this thread's CPU time, so that trials on the same cores barely disturb it.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            network, image = config.build(shape, classes).eval(), torch.randn(1, *shape)
            network(image)  # the first run picks the kernels
            times: list[float] = []
            while len(times) < _RUNS[0] or (len(times) < _RUNS[1] and sum(times) < _SECONDS):
                started = time.thread_time()
                network(image)
                times.append(time.thread_time() - started)
    finally:
        torch.set_num_threads(threads)
    return round(1000 * min(times), 4)


@functools.cache
def latency_device() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    return f"one core of {found[1] if found else platform.processor() or platform.machine()}"
