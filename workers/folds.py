"""Cross-validation: a training for each fold, which together pass for one."""

import statistics
import time
from collections.abc import Sequence

from polynas.bundle import Bundle
from polynas.metrics import Answers
from workers.checkpoint import Checkpoint
from workers.loop import Training, epoch_ending_now
from workers.results import Epoch
from workers.scoring import Scorer
from workers.sharing.reading import Reading


class CrossValidation:
    """Each sample is judged by the network that did not train on it. The first network is kept."""

    def __init__(self, folds: Sequence[Training | Reading]) -> None:
        self.folds, self.config = folds, folds[0].config
        self.history, self.origin = folds[0].history, folds[0].origin
        self.validation: Answers | None = None

    @property
    def scorer(self) -> Scorer:
        return self.folds[0].scorer

    @property
    def is_finished(self) -> bool:
        return self.folds[-1].is_finished

    def run_epoch(self) -> Epoch:
        started = time.monotonic()
        epochs = [each.run_epoch() for each in self.folds]
        answers = [each.validation for each in self.folds if each.validation is not None]
        self.validation = Answers.joined(answers) if len(answers) == len(epochs) else None
        losses = [each["train_loss"] for each in epochs if each["train_loss"] is not None]
        first, loss = epochs[0], statistics.mean(losses) if losses else None
        setup = sum(each.get("setup_seconds", 0) for each in epochs)
        pooled = epoch_ending_now(
            first["epoch"], loss, self.validation, first["lr"], started, setup
        )
        for each in self.folds:
            each.history[-1] = first | pooled
        return self.history[-1]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.of_folds([each.checkpoint() for each in self.folds])

    def bundle(self, *, test: bool = False) -> Bundle:
        return self.folds[0].bundle(test=test)

    def close(self) -> None:
        for each in self.folds:
            each.close()
