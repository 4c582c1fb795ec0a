"""Runs one training to its end, and says how far it is."""

import functools
import time
from pathlib import Path

from rich.progress import BarColumn, Progress

from polynas.output.terminal import Terminal
from polynas.output.text import duration, percent
from workers.folds import CrossValidation
from workers.loop import Training
from workers.results import repeated_seconds
from workers.starting import AnyTraining

_SECONDS_BEFORE_A_WORD, _SECONDS_BETWEEN_WORDS = 3, 120  # in a log, which has no bar


def run_epochs(training: AnyTraining, checkpoint: Path, terminal: Terminal) -> None:
    epochs, work = training.config.train.epochs, training.config.train.work
    if training.history:
        terminal.say(f"Continuing after epoch {len(training.history)}.")
    bar = Progress(
        BarColumn(),
        "{task.description}",
        console=terminal,
        transient=True,
        disable=not terminal.is_terminal,
    )
    job, next_word = bar.add_task("", total=1), time.monotonic() + _SECONDS_BEFORE_A_WORD
    folds = training.folds if isinstance(training, CrossValidation) else [training]

    def seconds_left(seconds: float, share: float) -> float:
        """If that share of this epoch took so long."""
        own = work(number) - work(number - 1)
        return seconds / share * ((work(epochs) - work(number)) / own + 1 - share)

    def show(fold: int, share: float) -> None:
        nonlocal next_word
        now, share = time.monotonic(), (fold + share) / len(folds)
        left = duration(seconds_left(now - began, share))
        line = f"epoch {number}/{epochs}: {share:.0%}, about {left} left"
        bar.update(job, completed=share, description=line)
        if now > next_word and not terminal.is_terminal:
            terminal.say(line)
            next_word = now + _SECONDS_BETWEEN_WORDS

    for place, each in enumerate(folds):
        assert isinstance(each, Training)
        each.on_step = functools.partial(show, place)
    with bar:
        while not training.is_finished:
            number, began = len(training.history) + 1, time.monotonic()
            epoch = training.run_epoch()
            training.checkpoint().save(checkpoint)
            left = seconds_left(repeated_seconds(epoch), 1)
            parts = (
                f"epoch {number:>{len(str(epochs))}}/{epochs}",
                f"loss {epoch['train_loss']:.3f}",
                "" if epoch["val_accuracy"] is None else f"val {percent(epoch['val_accuracy'])}",
                f"about {duration(left)} left" if left else "",
            )
            terminal.say("  ".join(filter(None, parts)))
            next_word = time.monotonic() + _SECONDS_BETWEEN_WORDS
