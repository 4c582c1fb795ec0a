"""Loads a data set, and says how that goes and what it holds."""

from pathlib import Path

from rich.progress import Progress

from polynas.config.datasets import Task
from polynas.data.cautions import cautions
from polynas.data.dataset import Dataset, load
from polynas.text import first_few
from search.output.terminal import Terminal

_NAMES_SHOWN = 10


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
    """For data that has been trained on before, so it leaves out what to beware of."""
    say_what_it_holds(dataset := decode_showing_progress(task, terminal), terminal)
    return dataset


def introduce(dataset: Dataset, terminal: Terminal, per_class: int | None) -> None:
    say_what_it_holds(dataset, terminal, per_class)
    for line in cautions(dataset):
        terminal.warn(line)


def say_what_it_holds(dataset: Dataset, terminal: Terminal, per_class: int | None = None) -> None:
    task = dataset.task
    train, val, test = map(len, dataset.splits)
    limit = "" if per_class is None else f" (at most {per_class:,} a class are used)"
    known_as = f" ({task.data.name})" if task.data.path and task.data.name else ""
    folds = f" in the first of {task.data.folds} folds" if task.data.folds else ""
    terminal.say(
        f"Data: {task.label}{known_as}, {task.input_shape}, {len(dataset.classes)} classes; "
        f"{train:,} training{limit}, {val:,} validation{folds}, {test:,} test"
    )
    terminal.say(f"Classes: {first_few(dataset.classes, _NAMES_SHOWN)}")
