"""Cross-validation: a training for each fold, which together pass for one."""

import statistics
import time
from collections.abc import Sequence

from polynas.bundle import Bundle
from polynas.metrics import Answers
from workers.checkpoint import Checkpoint
from workers.loop import Training, epoch_ending_now
from workers.results import Epoch


class CrossValidation:
    """Each sample is judged by the network that did not train on it. The first network is kept."""

    def __init__(self, folds: Sequence[Training]) -> None:
        self._folds = folds
        self.config, self.network = folds[0].config, folds[0].network
        self.history, self.origin = folds[0].history, folds[0].origin

    @property
    def is_finished(self) -> bool:
        return self._folds[-1].is_finished

    def run_epoch(self) -> Epoch:
        started = time.monotonic()
        epochs = [each.run_epoch() for each in self._folds]
        answers = [each.validation for each in self._folds if each.validation is not None]
        pooled = Answers.joined(answers) if len(answers) == len(epochs) else None
        loss = statistics.mean(each["train_loss"] for each in epochs)
        setup = sum(each.get("setup_seconds", 0) for each in epochs)
        self.history[-1] = epoch_ending_now(
            len(self.history), loss, pooled, epochs[0]["lr"], started, setup
        )
        return self.history[-1]

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.of_folds([each.checkpoint() for each in self._folds])

    def bundle(self, *, test: bool = False) -> Bundle:
        return self._folds[0].bundle(test=test)

    def close(self) -> None:
        for each in self._folds:
            each.close()
