"""Lets Ctrl-C or SIGTERM end the loop, even while that waits for Ray.

Slurm and a shutdown signal Ray's processes too. A call to those then blocks for a minute, inside
C++, where Python handles no signal. So the loop has a thread, and the main one only listens.
"""

import math
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from polynas.background import Background

_SECONDS_TO_END, _SECONDS_BETWEEN_LOOKS = 5, 0.2


def run_until_signalled(loop: Callable[[Callable[[], bool]], None]) -> None:
    """`loop` asks its argument whether to end, between two writes. A second signal acts at once."""
    deadline, outcome = math.inf, Future[None]()

    def note(*_: Any) -> None:
        nonlocal deadline
        deadline = time.monotonic() + _SECONDS_TO_END if deadline == math.inf else 0

    def work() -> None:
        try:
            loop(lambda: deadline < math.inf)
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {each: signal.signal(each, note) for each in signals}
    try:
        running = Background("session", work)
        while not running.wait(_SECONDS_BETWEEN_LOOKS):
            if time.monotonic() > deadline:
                raise KeyboardInterrupt
        if deadline < math.inf:  # whatever went wrong as Ray ended is no news
            raise KeyboardInterrupt
        outcome.result()
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
