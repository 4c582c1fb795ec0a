"""The one training loop, an epoch at a time."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np
import torch

from polynas.allocator import keep_freed_memory
from polynas.bundle import Bundle, portable
from polynas.config.resolve import Config
from polynas.data.batches import Batch, Batches, shrunk, steps_per_epoch
from polynas.data.dataset import Dataset
from polynas.data.splits import Splits, first_of_each_class
from polynas.errors import InputError
from polynas.metrics import Answers, qualities_of
from polynas.models.custom import CustomConfig
from workers import distributed
from workers.average import WeightAverage
from workers.checkpoint import Checkpoint, optimizer_tensors, restore_optimizer
from workers.engines import Engine, engine_class, zero_stage
from workers.optimizers import Trainee, make_optimizer
from workers.results import Epoch, repeated_seconds
from workers.schedule import learning_rate
from workers.scoring import Scorer
from workers.seeds import seed_epoch
from workers.settling import statistics_restored
from workers.speed.fusion import fused
from workers.speed.layout import use_channels_last
from workers.speed.stepper import Stepper, compiling_pays
from workers.tasks import Classification
from workers.teaching import lessons_for

# Looking at the loss makes the host wait for a GPU, so there it is done only now and then.
_GPU_STEPS_BETWEEN_CHECKS = 32
_EPOCHS_TO_TIME = 2  # the first is slow, while the libraries choose their kernels
_RUNG_EMA, _RUNG_BATCHES = 0.995, 8  # as the fast recipe has them for its end


class DivergedError(ArithmeticError):
    """The loss or the weights stopped being finite."""


class Training:
    """One config being trained, by default on its data's own splits and for classification.

    It continues `saved`. Among several ranks, each takes its share of every batch.

    With `rungs`, it is validated only after those epochs and the last. In mid-schedule the rate is
    high and the weights are noisy, so a rung reads their moving average, with its statistics
    measured afresh. That leaves no trace: the training ends as it would without rungs.
    """

    def __init__(
        self,
        config: Config,
        batches: Batches,
        splits: Splits | None = None,
        task: Classification | None = None,
        *,
        saved: Checkpoint | None = None,
        rungs: Collection[int] = (),
    ) -> None:
        keep_freed_memory()
        dataset, device = batches.dataset, batches.device
        self.config, self._rungs = config, rungs
        self._task, saved = task or Classification(config, batches), saved or Checkpoint()
        self.rows, self._val, self._test = limited(splits or dataset.splits, config, dataset)
        labelled = self.rows
        lessons = lessons_for(config.train, batches, Splits(labelled, self._val, self._test))
        self._batches, self._completed = lessons.batches, lessons.completed
        self.rows = np.concatenate([labelled, lessons.unlabelled])
        batch_size, ranks = config.train.batch_size, distributed.size()
        if ranks > max(min(batch_size, len(self.rows)) // 2, 1):
            raise InputError(f"a batch is too small to give {ranks} ranks two samples each.")

        seed_epoch(config.train, 0)
        self.network = self._task.build()
        self.scorer = scorer = Scorer(config, self.network, batches, labelled)
        may_fuse = self._task.uses_every_weight and not config.model.users_code
        trainee = Trainee(self.network, self._task.roles, scorer.bf16, may_fuse)
        self._optimizer = make_optimizer(trainee, config.train)
        if saved.history:
            self.network.load_state_dict(saved.weights)  # first, since ZeRO takes its own copy
        else:
            self._task.start(self.network, lambda: next(batches.in_order(labelled, batch_size))[0])
        self.origin, self.history = saved.origin, list(saved.history)
        self.validation: Answers | None = None
        """Of the latest epoch."""
        self.on_step: Callable[[float], None] = lambda _: None
        """It is told the share of the epoch that is done."""

        self._stepper, self._epochs_here = Stepper(self.network, bf16=scorer.bf16), 0
        engine = engine_class(config.train.engine, device)
        self._engine: Engine = engine(self._stepper, self._optimizer, config.train)
        is_sharded = zero_stage(config.train) > 0
        if not is_sharded:  # ZeRO's weights are views of one flat buffer
            use_channels_last(self.network)  # after the engine, which cannot start from it
        torch.backends.cudnn.benchmark = True
        self._average = WeightAverage(self.network, config.train.ema or _RUNG_EMA * bool(rungs))
        if saved.history:
            restore_optimizer(
                self._optimizer, saved.optimizer[distributed.rank() if is_sharded else 0]
            )
            self._average.restore(saved.average)

    @property
    def is_finished(self) -> bool:
        return len(self.history) >= self.config.train.epochs

    def run_epoch(self) -> Epoch:
        started, number = time.monotonic(), len(self.history) + 1
        if len(self.history) == self.config.train.small_epochs:
            self._epochs_here = 0  # a graph or a compiled pass is for one size of image
        with self._average.set_aside():
            setup = self.speed_up()
            seed_epoch(self.config.train, number)
            loss = self.take_steps()
        if number == self.config.train.epochs:
            if not self.config.train.ema:
                self._average.discard()
            self.scorer.settle(self.config.train.settle_batches)
        if self._average.spare:
            distributed.average_statistics(self.network)
        self._epochs_here += 1
        self.validation = self._validate(number)
        rate = self._optimizer.param_groups[0]["lr"]
        epoch = epoch_ending_now(number, loss, self.validation, rate, started, setup)
        self.history.append(epoch)
        return epoch

    def checkpoint(self) -> Checkpoint:
        """Every rank must ask, and only the first gets it whole."""
        own = optimizer_tensors(self._optimizer)
        shards = distributed.gathered(own) if zero_stage(self.config.train) else [own]
        with self._average.set_aside():
            weights, average = portable(self.network.state_dict()), portable(self._average.spare)
        return Checkpoint(self.origin, self.history, weights, shards, average)

    def bundle(self, *, test: bool = False) -> Bundle:
        """Without validation, it is scored as `seen` on the samples that others validate on."""
        scored = {"test": self._test} if test else {}
        scored |= {} if len(self._val) else {"seen": self._batches.dataset.splits.val}
        return self.scorer.bundle(self.history[-1], scored)

    def close(self) -> None:
        self._engine.close()
        self._stepper.close()

    def take_steps(self) -> float:
        """Those of the coming epoch. Return their mean loss."""
        with self._kernels():
            return self._train(len(self.history) + 1)

    def speed_up(self) -> float:
        """Choose the coming epoch's training pass, and return the seconds that took."""
        stepper, wanted = self._stepper, self.config.train.compile
        # On a CPU, compiling gains nothing on `fused`.
        on_one_gpu = self._batches.device.type == "cuda" and distributed.size() == 1
        may_capture = on_one_gpu and self.config.model.can_be_captured
        if self._epochs_here == 0 and (wanted is True or may_capture):
            prepare = stepper.compile_for if wanted is True else stepper.capture
        elif may_capture and wanted == "auto" and self._should_compile_now():
            prepare = stepper.compile_for
        else:
            return 0
        started = time.monotonic()
        prepare(next(self._shuffled())[0])
        return time.monotonic() - started

    def _should_compile_now(self) -> bool:
        """It must pay before the next pause or change of size, since either discards the code."""
        train, done, timed = self.config.train, len(self.history), self._epochs_here
        is_due = timed == _EPOCHS_TO_TIME or (timed > _EPOCHS_TO_TIME and done in self._rungs)
        if self._stepper.is_compiled or not is_due:
            return False
        end = min(x for x in (*self._rungs, train.small_epochs, train.epochs) if x > done)
        # The quicker of two, since an epoch that ends at a rung is also validated.
        pace = min(map(repeated_seconds, self.history[-_EPOCHS_TO_TIME:]))
        return compiling_pays(self.network, pace * (end - done))

    def _shuffled(self) -> Iterator[Batch]:
        train = self.config.train
        turn = len(self.history) + train.seed if train.alternate_flips else None
        batches = self._batches.shuffled(
            self.rows,
            train.batch_size,
            train.augment,
            distributed.own_share(),
            turn=turn,
            balance=train.balance,
        )
        batches = map(self._completed, batches)
        return map(shrunk, batches) if len(self.history) < train.small_epochs else batches

    def _kernels(self) -> AbstractContextManager[None]:
        is_wanted = not (isinstance(self.config.model, CustomConfig) or self._stepper.is_compiled)
        return fused(self.network) if is_wanted else nullcontext()

    def _train(self, number: int) -> float:
        train, device = self.config.train, self._batches.device
        steps = steps_per_epoch(len(self.rows), train.batch_size)
        check_every = _GPU_STEPS_BETWEEN_CHECKS if device.type == "cuda" else 1
        total = torch.zeros((), device=device)
        self.network.train()
        batches = self._shuffled()
        if distributed.rank():  # the same order for all, but its own augmentation
            seed_epoch(train, number, distributed.rank())
        whole_batch = min(train.batch_size, len(self.rows))
        for step, (images, labels) in enumerate(batches, start=1):
            taken = (number - 1) * steps + step - 1
            self._optimizer.param_groups[0]["lr"] = learning_rate(train, taken, steps)
            self._task.advance((taken + 1) / (train.epochs * steps))
            loss = self._task.loss(self._engine.forward(images).float(), images, labels)
            if distributed.size() > 1:  # their gradients are averaged, and their shares may differ
                loss = loss * (len(labels) * distributed.size() / whole_batch)
            total += loss.detach()
            is_check_due = step % check_every == 0 or step == steps
            if is_check_due and not distributed.total(total).isfinite():
                raise DivergedError(f"the loss stopped being finite in epoch {number}, step {step}")
            self._engine.step(loss)
            self._average.update(taken)
            self.on_step(step / steps)
        distributed.average_statistics(self.network)
        state = self.network.state_dict().values()
        if not torch.stack([tensor.isfinite().all() for tensor in state]).all():
            raise DivergedError(f"the weights stopped being finite in epoch {number}")
        return float(distributed.total(total)) / distributed.size() / steps

    def _validate(self, epoch: int) -> Answers | None:
        if len(self._val) == 0:
            return None
        if epoch == self.config.train.epochs:
            return self.scorer.answers(self._val, guarded=True)
        if epoch in self._rungs:
            with statistics_restored(self.network):
                self.scorer.settle(_RUNG_BATCHES)
                return self.scorer.answers(self._val)
        # With little training data, validating every epoch would take most of the time.
        is_due = not self._rungs and epoch % math.ceil(len(self._val) / len(self.rows)) == 0
        return self.scorer.answers(self._val) if is_due else None


def limited(splits: Splits, config: Config, dataset: Dataset) -> Splits:
    if (limit := config.data.train_per_class) is None:
        return splits
    return splits._replace(train=first_of_each_class(splits.train, dataset.decoded.labels, limit))


def epoch_ending_now(
    number: int,
    loss: float | None,
    validation: Answers | None,
    rate: float,
    started: float,
    setup: float,
) -> Epoch:
    scores = qualities_of(validation, "val") if validation else {"val_accuracy": None}
    times = {"seconds": time.monotonic() - started, "time": time.time()}
    times |= {"setup_seconds": setup} if setup else {}
    return cast(Epoch, {"epoch": number, "train_loss": loss, **scores, "lr": rate, **times})
