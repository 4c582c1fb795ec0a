"""Spreads inputs over processes, for SEAL's evaluator, which holds the GIL."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from polynas.cores import usable_cores
from polynas.errors import RunError

Tick = Callable[[int], None]
Job = Callable[[list[bytes], Tick], list[bytes]]

_SECONDS_BETWEEN_REPORTS = 0.2


class Outcome(NamedTuple):
    blobs: list[bytes]
    seconds: float
    process: int
    added_bytes: int  # to the peak memory, beyond what the process shares with its parent


def run_each(
    job: Job, inputs: Sequence[list[bytes]], workers: int | None, report: Callable[[int], None]
) -> list[Outcome]:
    """`report` is told how often the jobs have ticked in all."""
    workers = min(workers or usable_cores(), len(inputs))
    # Only a fork shares the keys, and only on Linux is it safe beside the system's libraries.
    if workers > 1 and sys.platform == "linux":
        return _forked(job, inputs, workers, report)
    ticks = 0

    def tick(count: int) -> None:
        nonlocal ticks
        report(ticks := ticks + count)

    return [_timed(job, each, tick, None) for each in inputs]


def peak_memory() -> int:
    """Of this process, in bytes. 0 where the system does not say."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _forked(
    job: Job, inputs: Sequence[list[bytes]], workers: int, report: Callable[[int], None]
) -> list[Outcome]:
    context = multiprocessing.get_context("fork")
    ticks, is_abandoned, parent = context.Value("q", 0), context.RawValue("b", 0), os.getpid()

    def tick(count: int) -> None:
        if is_abandoned.value or os.getppid() != parent:
            os._exit(1)
        with ticks.get_lock():
            ticks.value += count

    with ProcessPoolExecutor(workers, context, _adopt, (job, tick)) as pool:
        try:
            futures = [pool.submit(_run_adopted, each) for each in inputs]
            while wait(futures, _SECONDS_BETWEEN_REPORTS).not_done:
                report(ticks.get_obj().value)
            outcomes = [each.result() for each in futures]
        except BrokenProcessPool:
            raise RunError("a worker died, probably out of memory. Use fewer workers.") from None
        except BaseException:
            is_abandoned.value = 1
            raise
    report(ticks.value)
    return outcomes


_adopted: list[tuple[Job, Tick, int]] = []


def _adopt(job: Job, tick: Tick) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    _adopted.append((job, tick, peak_memory()))


def _run_adopted(blobs: list[bytes]) -> Outcome:
    [(job, tick, shared_bytes)] = _adopted
    return _timed(job, blobs, tick, shared_bytes)


def _timed(job: Job, blobs: list[bytes], tick: Tick, shared_bytes: int | None) -> Outcome:
    started = time.perf_counter()
    results = job(blobs, tick)
    added = 0 if shared_bytes is None else peak_memory() - shared_bytes
    return Outcome(results, time.perf_counter() - started, os.getpid(), added)
