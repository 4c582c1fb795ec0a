"""Loads a data set, and says how that goes and what it holds."""

import math
from collections.abc import Sequence
from pathlib import Path

from rich.progress import Progress

from polynas.config.datasets import Task
from polynas.data.dataset import Dataset, load
from search.output.terminal import Terminal

_NAMES_SHOWN = 10
_FEW_SAMPLES = 200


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


def load_showing_progress(task: Task, terminal: Terminal, per_class: int | None = None) -> Dataset:
    """For training, so it also says how the data is split."""
    dataset = decode_showing_progress(task, terminal)
    train, val, test = map(len, dataset.splits)
    limit = "" if per_class is None else f" (at most {per_class:,} a class are used)"
    known_as = f" ({task.data.name})" if task.data.path and task.data.name else ""
    terminal.say(
        f"Data: {task.label}{known_as}, {task.input_shape}, {len(dataset.classes)} classes; "
        f"{train:,} training{limit}, {val:,} validation, {test:,} test"
    )
    terminal.say(f"Classes: {_first_few(dataset.classes)}")
    trained = set(dataset.decoded.labels[dataset.splits.train].tolist())
    if untrained := [name for label, name in enumerate(dataset.classes) if label not in trained]:
        terminal.say(f"No training samples, so never predicted: {_first_few(untrained)}", "yellow")
    if 0 < val < _FEW_SAMPLES:
        terminal.warn(
            f"One validation sample is {100 / val:.1f} points of accuracy, so take differences "
            f"under {100 / math.sqrt(val):.0f} points for chance."  # two standard errors at 50%
        )
    return dataset


def _first_few(names: Sequence[str]) -> str:
    return ", ".join([*names[:_NAMES_SHOWN], *(["…"] if len(names) > _NAMES_SHOWN else [])])
