"""Threads that an interrupted search need not wait for.

Python kills such a thread as it shuts down, which aborts the process if the thread is inside C++.
So a program waits for them before it shuts down, or else skips the shutdown.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_ending: set["Background"] = set()
_hurried_code: int | None = None


class Background:
    def __init__(self, name: str, work: Callable[[], None]) -> None:
        # `Thread.join`, when Ctrl-C breaks into it, takes a running thread for an ended one.
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=[work], name=name, daemon=True).start()

    def wait(self, seconds: float | None = None) -> bool:
        """Return whether the work, which must have been told to end, has."""
        _ending.add(self)
        if has_ended := self._ended.wait(seconds):
            _ending.discard(self)
        return has_ended

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            self._ended.set()


def abandon_at_exit(code: int) -> None:
    """Have the process end with `code` rather than wait."""
    global _hurried_code
    _hurried_code = code
    atexit.register(_settle)  # again, to go before Ray's own, which may wait for such a thread


@atexit.register
def _settle() -> None:
    for each in list(_ending):
        if _hurried_code is None:
            each.wait()
        elif not each.wait(0):
            with suppress(OSError):  # Ctrl-C ends the rest of a pipeline too
                sys.stdout.flush()
            os._exit(_hurried_code)
