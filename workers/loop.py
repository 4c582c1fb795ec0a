"""The one training loop, an epoch at a time."""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from polynas.bundle import Bundle, Metrics
from polynas.config.families.base import InputShape
from polynas.config.resolve import Config
from polynas.data.batches import Batches, steps_per_epoch
from polynas.data.source import Indices
from polynas.data.splits import first_of_each_class
from polynas.metrics import measure
from polynas.models import build_network
from polynas.models.sckn import SCKN
from workers.checkpoint import restore_checkpoint, save_checkpoint
from workers.engines import Engine, engine_class, make_optimizer
from workers.hardware import uses_bf16
from workers.results import Epoch
from workers.schedule import learning_rate

# Looking at the loss makes the host wait for a GPU, so there it is done only now and then.
_GPU_STEPS_BETWEEN_CHECKS = 32
_GPU_EVALUATION_BATCHES = 4  # in one; on a CPU, larger batches only fall out of the cache


class DivergedError(ArithmeticError):
    """The loss or the weights stopped being finite."""


class Training:
    """One config being trained. It continues from `checkpoint` if that file exists.

    A final training learns from the validation samples too, and so has no validation.
    """

    def __init__(
        self,
        config: Config,
        batches: Batches,
        checkpoint: Path | None = None,
        *,
        is_final: bool = False,
    ) -> None:
        self.config = config
        self._batches = batches
        self._checkpoint = checkpoint
        dataset, device = batches.dataset, batches.device
        size = dataset.preprocessing.crop
        self._input_shape = InputShape(len(dataset.preprocessing.mean), size, size)
        self.rows, self._val, _ = dataset.splits
        if is_final:
            self.rows, self._val = np.concatenate([self.rows, self._val]), self._val[:0]
        if (limit := config.data.train_per_class) is not None:
            self.rows = first_of_each_class(self.rows, dataset.decoded.labels, limit)

        self._seed(epoch=0)
        self.network = build_network(config.model, self._input_shape, len(dataset.classes))
        self.network.to(device)
        if isinstance(self.network, SCKN):
            images, _ = next(batches.in_order(self.rows, config.train.batch_size))
            self.network.start_from(images)
        self._optimizer = make_optimizer(self.network, config.train)
        self._bf16 = uses_bf16(config.train.precision, device)
        # Only the training step is compiled: it always has one shape, and evaluation has several.
        stepped: Any = self.network
        if config.train.compile:
            torch.compiler.reset()  # torch stops compiling a class after a few architectures
            stepped = torch.compile(self.network, dynamic=False)
        self._engine: Engine = engine_class(config.train.engine, device)(
            stepped, self._optimizer, config.train, bf16=self._bf16
        )
        # After the engine: DeepSpeed cannot start from channels_last weights.
        self._use_channels_last()
        torch.backends.cudnn.benchmark = True

        self._identity = f"{config.identity}-{dataset.decoded.digest}-{len(self._val)}"
        self.history: list[Epoch] = []
        if checkpoint is not None:
            saved = restore_checkpoint(checkpoint, self._identity, self.network, self._optimizer)
            self.history = saved or []

    @property
    def is_finished(self) -> bool:
        return len(self.history) >= self.config.train.epochs

    def run_epoch(self) -> Epoch:
        started, number = time.monotonic(), len(self.history) + 1
        self._seed(number)
        loss = self._train(number)
        # With little training data, validating every epoch would take most of the time.
        interval = math.ceil(len(self._val) / len(self.rows))
        is_due = interval and (number % interval == 0 or number == self.config.train.epochs)
        epoch = Epoch(
            epoch=number,
            train_loss=loss,
            val_accuracy=self.accuracy(self._val) if is_due else None,
            lr=self._optimizer.param_groups[0]["lr"],
            seconds=time.monotonic() - started,
            time=time.time(),
        )
        self.history.append(epoch)
        if self._checkpoint is not None:
            save_checkpoint(
                self._checkpoint, self._identity, self.network, self._optimizer, self.history
            )
        return epoch

    @torch.no_grad()
    def accuracy(self, rows: Indices) -> float:
        self.network.eval()
        device = self._batches.device
        batch_size = self.config.train.batch_size
        batch_size *= _GPU_EVALUATION_BATCHES if device.type == "cuda" else 1
        correct = torch.zeros((), dtype=torch.int64, device=device)
        for images, labels in self._batches.in_order(rows, batch_size):
            with torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
                logits = self.network(images)
            # A polynomial can overflow on an odd image, and argmax would still name a class.
            correct += ((logits.argmax(dim=1) == labels) & logits.isfinite().all(dim=1)).sum()
        return int(correct) / len(rows)

    def save_bundle(self, folder: Path, *, test: bool = False) -> Bundle:
        dataset = self._batches.dataset
        rows = dataset.splits.test
        tested = {"test_accuracy": self.accuracy(rows)} if test and len(rows) else {}
        metrics: Metrics = {
            "val_accuracy": self.history[-1]["val_accuracy"],
            **tested,
            **dataclasses.asdict(measure(self.network, self._input_shape)),
        }
        bundle = Bundle(
            self.config, self._input_shape, dataset.preprocessing, dataset.classes, metrics
        )
        bundle.save(folder, self.network)
        return bundle

    def close(self) -> None:
        self._engine.close()

    def _train(self, number: int) -> float:
        train, device = self.config.train, self._batches.device
        steps = steps_per_epoch(len(self.rows), train.batch_size)
        check_every = _GPU_STEPS_BETWEEN_CHECKS if device.type == "cuda" else 1
        total = torch.zeros((), device=device)
        self.network.train()
        batches = self._batches.shuffled(self.rows, train.batch_size, train.augment)
        for step, (images, labels) in enumerate(batches, start=1):
            rate = learning_rate(train, (number - 1) * steps + step - 1, steps)
            self._optimizer.param_groups[0]["lr"] = rate
            logits = self._engine.forward(images).float()
            loss = functional.cross_entropy(logits, labels, label_smoothing=train.label_smoothing)
            total += loss.detach()
            if (step % check_every == 0 or step == steps) and not total.isfinite():
                raise DivergedError(f"the loss stopped being finite in epoch {number}, step {step}")
            self._engine.step(loss)
        state = self.network.state_dict().values()
        if not torch.stack([tensor.isfinite().all() for tensor in state]).all():
            raise DivergedError(f"the weights stopped being finite in epoch {number}")
        return float(total) / steps

    def _use_channels_last(self) -> None:
        for weight in self.network.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)

    def _seed(self, epoch: int) -> None:
        """Each epoch has its own seed, so a resumed training draws what it would have drawn."""
        sequence = np.random.SeedSequence([self.config.train.seed, epoch])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
