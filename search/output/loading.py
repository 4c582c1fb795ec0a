"""Loads a data set, and says how that goes and what it holds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress

from polynas.config.datasets import Backbone, Task
from polynas.data.cautions import cautions
from polynas.data.dataset import Dataset, load
from polynas.output.terminal import Terminal
from polynas.output.text import compact
from polynas.text import first_few

_NAMES_SHOWN = 10


def decode_showing_progress(
    task: Task, terminal: Terminal, *, with_features: bool = True
) -> Dataset:
    if task.data.path is None and Path(task.label).is_dir():
        terminal.say(
            f"The folder {task.label} is not used. For that, write ./{task.label}.", "yellow"
        )
    with _counting("Decoding, once", terminal) as show:
        dataset = load(task, show)
    if task.facts.backbone is not None and with_features:
        from polynas.data.outputs import vectors_of
        from workers.hardware import training_device

        with _counting("Computing its features, once", terminal) as show:
            vectors_of(dataset, training_device(), show)
    return dataset


def consult_teacher(teacher: str | None, dataset: Dataset, terminal: Terminal) -> None:
    """Now, so that a fault shows before any training, and workers find its answers ready."""
    if teacher is None:
        return
    extra = dataset.unlabelled and f", with {len(dataset.unlabelled.labels):,} unlabelled samples"
    terminal.say(f"Teacher: {teacher}{extra or ''}")
    ask_teacher(teacher, dataset, terminal)


def ask_teacher(teacher: str, dataset: Dataset, terminal: Terminal) -> None:
    from workers.hardware import training_device
    from workers.teaching import teachers_outputs

    with _counting("Asking the teacher, once", terminal) as show:
        teachers_outputs(teacher, dataset, training_device(), progress=show)


def backbone_in_words(backbone: Backbone) -> str:
    licence = f", licence {backbone.licence}" if backbone.licence else ""
    return (
        f"{backbone.name}, pretrained and frozen{licence}; {compact(backbone.params)} params and "
        f"{compact(backbone.flops)} flops at {backbone.side} pixels, besides the head's"
    )


@contextmanager
def _counting(title: str, terminal: Terminal) -> Iterator[Callable[[int, int], None]]:
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
        job = bar.add_task(title, visible=False)
        yield lambda done, total: bar.update(job, completed=done, total=total, visible=True)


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
        f"Data: {task.label}{known_as}, {task.sample_shape}, {len(dataset.classes)} classes; "
        f"{train:,} training{limit}, {val:,} validation{folds}, {test:,} test"
    )
    if (backbone := task.facts.backbone) is not None:
        terminal.say(f"Backbone: {backbone_in_words(backbone)}")
    terminal.say(f"Classes: {first_few(dataset.classes, _NAMES_SHOWN)}")
