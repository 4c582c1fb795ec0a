"""What the commands share in talking to the terminal."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import IO

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from polynas.output.text import printable

_WIDTH_OF_A_LOG = 120


class Terminal(Console):
    """A console for which brackets and colons in users' text are only text."""

    def __init__(self, file: IO[str] | None = None) -> None:
        super().__init__(file=file, markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = max(self.width, _WIDTH_OF_A_LOG)

    def say(self, line: str = "", style: str | None = None) -> None:
        """Print without wrapping, so that paths and commands can be copied whole."""
        self.print(printable(line), style=style, soft_wrap=True)

    def warn(self, line: str) -> None:
        self.say(line, "yellow")


def make_table(headers: Sequence[str], rows: Sequence[Sequence[str]], text: Sequence[str]) -> Table:
    """Columns hold numbers, except those named in `text`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        is_text = header in text
        table.add_column(
            header, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    return table


@contextmanager
def progress_bar(
    terminal: Terminal, title: str, *, logs: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share that is done.

    If it `logs`, what is no terminal gets a line for each tenth.
    """
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        job, logged = bar.add_task(title, total=1), 0

        def show(share: float) -> None:
            nonlocal logged
            bar.update(job, completed=share)
            if logs and not terminal.is_terminal and int(10 * share) > logged:
                logged = int(10 * share)
                terminal.say(f"{title}: {logged / 10:.0%}")

        yield show


@contextmanager
def noise_to(log: Path) -> Iterator[Terminal]:
    """Send all output to `log`, that of C++ and child processes too. Yield the real terminal."""
    with ExitStack() as stack:
        screen: IO[str] = sys.stdout
        sink = stack.enter_context(log.open("ab"))
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(stream.flush)
            os.dup2(sink.fileno(), descriptor)
            if descriptor == 1 and _is_descriptor_1(stream):
                screen = stack.enter_context(
                    os.fdopen(saved, "w", encoding=stream.encoding, errors="replace", closefd=False)
                )
        # A notebook's streams are not the descriptors'.
        stack.enter_context(redirect_stdout(sys.__stdout__))
        stack.enter_context(redirect_stderr(sys.__stderr__))
        yield Terminal(screen)


def _is_descriptor_1(stream: IO[str]) -> bool:
    try:
        return stream.fileno() == 1
    except (OSError, ValueError):
        return False
