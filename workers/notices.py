"""Brings the workers' warnings, such as a fallback to a slower way, out of the log."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def notices_to(tell: Callable[[str], None]) -> Iterator[None]:
    class Teller(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(record.getMessage())

    loggers, teller = list(map(logging.getLogger, ("workers", "polynas"))), Teller(logging.WARNING)
    for logger in loggers:
        logger.addHandler(teller)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(teller)
