"""A network that takes its weights and is validated, with no training."""

import time

from polynas.bundle import Bundle
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.splits import Splits
from polynas.metrics import Answers
from workers.checkpoint import Checkpoint, Origin
from workers.loop import epoch_ending_now, limited
from workers.results import Epoch
from workers.scoring import Scorer
from workers.seeds import seed_epoch
from workers.speed.layout import use_channels_last
from workers.tasks import Classification


class Reading:
    """It passes for a training of one epoch."""

    def __init__(
        self, config: Config, batches: Batches, splits: Splits, task: Classification
    ) -> None:
        rows, self._val, _ = limited(splits, config, batches.dataset)
        seed_epoch(config.train, 0)
        self.config, self.network = config, task.build()
        task.start(self.network, lambda: next(batches.in_order(rows, config.train.batch_size))[0])
        use_channels_last(self.network)
        self.scorer = Scorer(config, self.network, batches, rows)
        self.origin, self.history = Origin(), list[Epoch]()
        self.validation: Answers | None = None

    @property
    def is_finished(self) -> bool:
        return bool(self.history)

    def run_epoch(self) -> Epoch:
        started = time.monotonic()
        self.scorer.settle(self.config.train.settle_batches)
        self.validation = self.scorer.answers(self._val, guarded=True)
        self.history.append(epoch_ending_now(0, None, self.validation, 0, started, 0))
        return self.history[-1]

    def checkpoint(self) -> Checkpoint:
        """To read it again is quicker than to store it."""
        return Checkpoint()

    def bundle(self, *, test: bool = False) -> Bundle:
        return self.scorer.bundle(self.history[-1], {})

    def close(self) -> None:
        pass
