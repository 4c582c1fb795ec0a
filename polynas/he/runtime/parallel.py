"""Spreads inputs over processes, for SEAL's evaluator, which holds the GIL."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from polynas.errors import RunError

Tick = Callable[[int], None]
Job = Callable[[int, Tick], list[bytes]]  # it is given its number

_SECONDS_BETWEEN_REPORTS = 0.2


def run_each(
    job: Job, count: int, workers: int, report: Callable[[int], None]
) -> list[list[bytes]]:
    """`report` is told how often the jobs have ticked in all."""
    # Only a fork shares the keys, and only on Linux is it safe beside the system's libraries.
    if min(workers, count) > 1 and sys.platform == "linux":
        return _forked(job, count, min(workers, count), report)
    ticks = 0

    def tick(more: int) -> None:
        nonlocal ticks
        report(ticks := ticks + more)

    return [job(each, tick) for each in range(count)]


def _forked(job: Job, count: int, workers: int, report: Callable[[int], None]) -> list[list[bytes]]:
    context = multiprocessing.get_context("fork")
    ticks, is_abandoned, parent = context.Value("q", 0), context.RawValue("b", 0), os.getpid()

    def tick(more: int) -> None:
        if is_abandoned.value or os.getppid() != parent:
            os._exit(1)
        with ticks.get_lock():
            ticks.value += more

    with ProcessPoolExecutor(workers, context, _adopt, (job, tick)) as pool:
        try:
            futures = [pool.submit(_run_adopted, each) for each in range(count)]
            while wait(futures, _SECONDS_BETWEEN_REPORTS).not_done:
                report(ticks.get_obj().value)
            results = [each.result() for each in futures]
        except BrokenProcessPool:
            raise RunError("a worker died, probably out of memory. Use fewer workers.") from None
        except BaseException:
            is_abandoned.value = 1
            raise
    report(ticks.value)
    return results


_adopted: list[tuple[Job, Tick]] = []


def _adopt(job: Job, tick: Tick) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    _adopted.append((job, tick))


def _run_adopted(number: int) -> list[bytes]:
    [(job, tick)] = _adopted
    return job(number, tick)
