"""The one training loop, an epoch at a time."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from polynas.allocator import keep_freed_memory
from polynas.behaviour import are_alike, behaviour_of
from polynas.bundle import Bundle, Metrics, portable
from polynas.config.families import InputShape
from polynas.config.resolve import Config
from polynas.data.batches import Batch, Batches, shrunk, steps_per_epoch
from polynas.data.source import Indices
from polynas.data.splits import first_of_each_class
from polynas.data.taming import Usual
from polynas.errors import InputError
from polynas.inference import answers_from
from polynas.metrics import measure
from polynas.models.custom import CustomConfig
from polynas.models.sckn import SCKN
from polynas.quality import Answers, qualities_of
from polynas.transfer import Pretrained
from workers import team
from workers.average import WeightAverage
from workers.checkpoint import Checkpoint, optimizer_tensors, restore_optimizer
from workers.engines import Engine, engine_class, zero_stage
from workers.guard import Guard, fitted_guard
from workers.hardware import uses_bf16
from workers.optimizers import Trainee, make_optimizer
from workers.results import Epoch, repeated_seconds
from workers.schedule import learning_rate
from workers.settling import settle_statistics, statistics_restored
from workers.speed.fusion import fused
from workers.speed.layout import make_safe_for_channels_last, use_channels_last
from workers.speed.stepper import Stepper, compiling_pays

# Looking at the loss makes the host wait for a GPU, so there it is done only now and then.
_GPU_STEPS_BETWEEN_CHECKS = 32
_MOST_STEPS_TIMED = 30
_EPOCHS_TO_TIME = 2  # the first is slow, while the libraries choose their kernels
_RUNG_EMA, _RUNG_BATCHES = 0.995, 8  # as the fast recipe has them for its end
_GPU_EVALUATION_BATCHES = 4  # in one; on a CPU, larger batches only fall out of the cache


class Pace(NamedTuple):
    """In seconds."""

    start: float
    trained_sample: float
    judged_sample: float
    checkpoint: float


class DivergedError(ArithmeticError):
    """The loss or the weights stopped being finite."""


class Training:
    """One config being trained. It continues from `checkpoint` if that file exists.

    A final training learns from the validation samples too, and so has no validation. Among
    several ranks, each takes its share of every batch.

    With `rungs`, it is validated only after those epochs and the last. In mid-schedule the rate is
    high and the weights are noisy, so a rung reads their moving average, with its statistics
    measured afresh. That leaves no trace: the training ends as it would without rungs.
    """

    def __init__(
        self,
        config: Config,
        batches: Batches,
        checkpoint: Path | None = None,
        *,
        is_final: bool = False,
        pretrained: Pretrained | None = None,
        rungs: Collection[int] = (),
        fold: int | None = None,
    ) -> None:
        keep_freed_memory()
        self.config = config
        self._batches, self._rungs = batches, rungs
        dataset, device = batches.dataset, batches.device
        size = dataset.preprocessing.crop
        self._input_shape = InputShape(len(dataset.preprocessing.mean), size, size)
        self.rows, self._val, _ = dataset.folds[fold or 0]
        self._seen = self._val if is_final else self._val[:0]
        if is_final:
            self.rows, self._val = np.concatenate([self.rows, self._val]), self._val[:0]
        if (limit := config.data.train_per_class) is not None:
            self.rows = first_of_each_class(self.rows, dataset.decoded.labels, limit)

        if team.size() > max(min(config.train.batch_size, len(self.rows)) // 2, 1):
            raise InputError(f"a batch is too small to give {team.size()} ranks two samples each.")

        self._seed(epoch=0)
        self.network = config.model.build(self._input_shape, len(dataset.classes))
        self.network.to(device)
        make_safe_for_channels_last(self.network)
        if isinstance(self.network, SCKN):
            images, _ = next(batches.in_order(self.rows, config.train.batch_size))
            self.network.start_from(images)
        # A user's own code may do anything, so it gets none of the shortcuts.
        self._is_ours = not config.model.users_code
        self._bf16 = uses_bf16(config.train.precision, device)
        trainee = Trainee(self.network, self._input_shape, self._bf16, fused=self._is_ours)
        self._optimizer = make_optimizer(trainee, config.train)

        digest = dataset.digest if dataset.rows.has_groups else dataset.decoded.digest
        held_out = len(self._val) if fold is None else f"{len(dataset.folds)}folds"
        self._identity = f"{config.identity}-{digest}-{held_out}"
        if dataset.preprocessing.standardize == "image":
            self._identity += "-image"
        if pretrained is not None:
            self.network.load_state_dict(pretrained.weights, strict=False)
            self._identity += f"-{pretrained.digest}"
        if is_sharded := zero_stage(config.train) > 0:
            self._identity += f"-{team.size()}"
        saved = None if checkpoint is None else Checkpoint.read(checkpoint, self._identity)
        self.behaviour = behaviour_of(config.model, self._input_shape, len(dataset.classes))
        if saved is not None:
            if not are_alike(saved.behaviour, self.behaviour):
                raise InputError(
                    f"{' and '.join(config.model.users_code)} no longer computes what it did when "
                    f"{checkpoint} was written. Undo that change, or choose another --out."
                )
            saved = saved if fold is None else saved.fold(fold)
            self.network.load_state_dict(saved.weights)  # first, since ZeRO takes its own copy
        self.history: list[Epoch] = [] if saved is None else saved.history
        self._began_earlier = saved is not None and saved.began_earlier
        self.validation: Answers | None = None
        """Of the latest epoch."""

        self._stepper, self._epochs_here = Stepper(self.network, bf16=self._bf16), 0
        engine = engine_class(config.train.engine, device)
        self._engine: Engine = engine(self._stepper, self._optimizer, config.train)
        if not is_sharded:  # ZeRO's weights are views of one flat buffer
            use_channels_last(self.network)  # after the engine, which cannot start from it
        torch.backends.cudnn.benchmark = True
        self._average = WeightAverage(self.network, config.train.ema or _RUNG_EMA * bool(rungs))
        if saved is not None:
            restore_optimizer(self._optimizer, saved.optimizer[team.rank() if is_sharded else 0])
            self._average.restore(saved.average)

    @property
    def is_finished(self) -> bool:
        return len(self.history) >= self.config.train.epochs

    def run_epoch(self) -> Epoch:
        started, number = time.monotonic(), len(self.history) + 1
        if len(self.history) == self.config.train.small_epochs:
            self._epochs_here = 0  # a graph or a compiled pass is for one size of image
        with self._average.set_aside():
            setup = self._speed_up()
            self._seed(number)
            with self._kernels():
                loss = self._train(number)
        if number == self.config.train.epochs:
            if not self.config.train.ema:
                self._average.discard()
            self._settle(self.config.train.settle_batches)
        if self._average.spare:
            team.average_statistics(self.network)
        self._epochs_here += 1
        self.validation = self._validate(number)
        rate = self._optimizer.param_groups[0]["lr"]
        epoch = epoch_ending_now(number, loss, self.validation, rate, started, setup)
        self.history.append(epoch)
        return epoch

    def rehearse(self, seconds: float) -> Pace:
        """Time a few steps, in about that long. It is good for nothing afterwards."""
        setup = self._speed_up()
        every, size = self.rows, min(self.config.train.batch_size, len(self.rows))

        def time_of(work: Callable[[], object]) -> float:
            started = time.perf_counter()
            work()
            return time.perf_counter() - started

        with self._kernels():
            self.rows = every[:size]
            first = time_of(
                lambda: self._train(1)
            )  # slow, while the libraries choose their kernels
            steps = min(
                max(int(seconds / 2 / time_of(lambda: self._train(1))), 1), _MOST_STEPS_TIMED
            )
            self.rows = np.resize(every, steps * size)
            step = time_of(lambda: self._train(1)) / steps
        self._answers(self.rows[:size], Guard())
        judged = time_of(lambda: self._answers(self.rows, Guard())) / len(self.rows)
        saved = time_of(lambda: self.checkpoint().to_bytes())
        return Pace(setup + max(first - step, 0), step / size, judged, saved)

    def checkpoint(self) -> Checkpoint:
        """Every rank must ask, and only the first gets it whole."""
        own = optimizer_tensors(self._optimizer)
        shards = team.gathered(own) if zero_stage(self.config.train) else [own]
        with self._average.set_aside():
            weights, average = portable(self.network.state_dict()), portable(self._average.spare)
        return Checkpoint(
            self._identity,
            self.history,
            weights,
            shards,
            average,
            self.behaviour,
            self._began_earlier,
        )

    def answers(self, rows: Indices) -> Answers:
        """As its bundle gives them, so only once it is finished."""
        return self._answers(rows, self._guard)

    def accuracy(self, rows: Indices) -> float:
        return int(self.answers(rows).hits.sum()) / len(rows)

    def bundle(self, *, test: bool = False) -> Bundle:
        dataset = self._batches.dataset
        rows = dataset.splits.test
        tested = qualities_of(self.answers(rows), "test") if test and len(rows) else {}
        metrics: Metrics = {
            **{k: cast(float, x) for k, x in self.history[-1].items() if k.startswith("val_")},
            **tested,
            **(qualities_of(self.answers(self._seen), "seen") if len(self._seen) else {}),
            **dataclasses.asdict(measure(self.network, self._input_shape)),
        }
        return Bundle(
            self.config,
            self._input_shape,
            dataset.preprocessing.changed(usual=self._guard.usual),
            dataset.classes,
            metrics,
            dataset.decoded.digest,
            self._guard.logit_limit,
        )

    def close(self) -> None:
        self._engine.close()
        self._stepper.close()

    def _answers(self, rows: Indices, guard: Guard) -> Answers:
        dataset, rows = self._batches.dataset, rows[_own_share()]
        truth, classes = dataset.decoded.labels[rows], len(dataset.classes)
        logits = self._logits(rows, guard.usual)
        own = answers_from(logits, truth, classes, self._batches.device, guard.logit_limit)
        return Answers.joined(team.shared(own))

    @torch.no_grad()
    def _logits(self, rows: Indices, usual: Usual | None) -> Iterator[Tensor]:
        self.network.eval()
        device, batch_size = self._batches.device, self.config.train.batch_size
        batch_size *= _GPU_EVALUATION_BATCHES if device.type == "cuda" else 1
        with self._kernels(), torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
            yield from (self.network(x) for x, _ in self._batches.in_order(rows, batch_size, usual))

    @functools.cached_property
    def _guard(self) -> Guard:
        dataset = self._batches.dataset
        return (
            fitted_guard(dataset, self.rows, self._logits) if dataset.task.data.guard else Guard()
        )

    def _speed_up(self) -> float:
        """Choose the coming epoch's training pass, and return the seconds that took."""
        stepper, wanted = self._stepper, self.config.train.compile
        # On a CPU, compiling gains nothing on `fused`.
        on_one_gpu = self._batches.device.type == "cuda" and team.size() == 1
        # An eigendecomposition waits for the host, which a graph cannot.
        may_capture = on_one_gpu and self._is_ours and not isinstance(self.network, SCKN)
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
            _own_share(),
            turn=turn,
            balance=train.balance,
        )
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
        if team.rank():
            self._seed(number, team.rank())  # the same order for all, but its own augmentation
        whole_batch = min(train.batch_size, len(self.rows))
        for step, (images, labels) in enumerate(batches, start=1):
            taken = (number - 1) * steps + step - 1
            self._optimizer.param_groups[0]["lr"] = learning_rate(train, taken, steps)
            logits = self._engine.forward(images).float()
            loss = functional.cross_entropy(logits, labels, label_smoothing=train.label_smoothing)
            if team.size() > 1:  # the ranks' gradients are averaged, and their shares may differ
                loss = loss * (len(labels) * team.size() / whole_batch)
            total += loss.detach()
            if (step % check_every == 0 or step == steps) and not team.total(total).isfinite():
                raise DivergedError(f"the loss stopped being finite in epoch {number}, step {step}")
            self._engine.step(loss)
            self._average.update(taken)
        team.average_statistics(self.network)
        state = self.network.state_dict().values()
        if not torch.stack([tensor.isfinite().all() for tensor in state]).all():
            raise DivergedError(f"the weights stopped being finite in epoch {number}")
        return float(team.total(total)) / team.size() / steps

    def _validate(self, epoch: int) -> Answers | None:
        if len(self._val) == 0:
            return None
        if epoch == self.config.train.epochs:
            return self.answers(self._val)
        if epoch in self._rungs:
            with statistics_restored(self.network):
                self._settle(_RUNG_BATCHES)
                return self._answers(self._val, Guard())
        # With little training data, validating every epoch would take most of the time.
        is_due = not self._rungs and epoch % math.ceil(len(self._val) / len(self.rows)) == 0
        return self._answers(self._val, Guard()) if is_due else None

    def _settle(self, count: int) -> None:
        train, device = self.config.train, self._batches.device
        if not count:
            return
        self._seed(train.epochs + 1)
        # Augmented, as the weights know them: products compound any change in a norm's scale.
        batches = self._batches.shuffled(
            self.rows, train.batch_size, train.augment, _own_share(), balance=train.balance
        )
        with self._kernels(), torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
            settle_statistics(self.network, (x for x, _ in islice(batches, count)))
        team.average_statistics(self.network)

    def _seed(self, epoch: int, *rank: int) -> None:
        """Each epoch has its own seed, so a resumed training draws what it would have drawn."""
        sequence = np.random.SeedSequence([self.config.train.seed, epoch, *rank])
        torch.manual_seed(int(sequence.generate_state(1)[0]))


def epoch_ending_now(
    number: int, loss: float, validation: Answers | None, rate: float, started: float, setup: float
) -> Epoch:
    scores = qualities_of(validation, "val") if validation else {"val_accuracy": None}
    times = {"seconds": time.monotonic() - started, "time": time.time()}
    times |= {"setup_seconds": setup} if setup else {}
    return cast(Epoch, {"epoch": number, "train_loss": loss, **scores, "lr": rate, **times})


def _own_share() -> slice:
    return slice(team.rank(), None, team.size())
