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

from polynas.config.datasets import Task
from polynas.data.dataset import Dataset, load
from search.text import printable

_WIDTH_OF_A_LOG = 120
_NAMES_SHOWN = 10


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


def decode_showing_progress(task: Task, terminal: Terminal) -> Dataset:
    if task.data.path is None and Path(task.label).is_dir():
        terminal.say(
            f"The folder {task.label} is not used. For that, write ./{task.label}.", "yellow"
        )
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        job = bar.add_task("Decoding, once", visible=False)
        return load(
            task, lambda done, total: bar.update(job, completed=done, total=total, visible=True)
        )


def load_showing_progress(task: Task, terminal: Terminal) -> Dataset:
    """For training, so it also says how the data is split."""
    dataset = decode_showing_progress(task, terminal)
    train, val, test = map(len, dataset.splits)
    known_as = f" ({task.data.name})" if task.data.path and task.data.name else ""
    terminal.say(
        f"Data: {task.label}{known_as}, {task.input_shape}, {len(dataset.classes)} classes; "
        f"{train:,} training, {val:,} validation, {test:,} test"
    )
    terminal.say(f"Classes: {_first_few(dataset.classes)}")
    trained = set(dataset.decoded.labels[dataset.splits.train].tolist())
    if untrained := [name for label, name in enumerate(dataset.classes) if label not in trained]:
        terminal.say(f"No training samples, so never predicted: {_first_few(untrained)}", "yellow")
    return dataset


def _first_few(names: Sequence[str]) -> str:
    return ", ".join([*names[:_NAMES_SHOWN], *(["…"] if len(names) > _NAMES_SHOWN else [])])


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
