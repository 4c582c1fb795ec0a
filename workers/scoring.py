"""A network's answers on samples of its data, and its bundle once it is trained."""

import dataclasses
import functools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from polynas.bundle import Bundle, Metrics
from polynas.config.resolve import Config
from polynas.costing import measure
from polynas.data.batches import Batches
from polynas.data.source import Indices
from polynas.data.taming import Usual
from polynas.inference import answers_from
from polynas.metrics import Answers, qualities_of
from polynas.models.custom import CustomConfig
from polynas.models.head import Head
from workers import distributed
from workers.guard import Guard, fitted_guard
from workers.hardware import uses_bf16
from workers.results import Epoch
from workers.seeds import seed_epoch
from workers.settling import settle_statistics
from workers.speed.fusion import fused

_GPU_BATCHES = 4  # in one; on a CPU, larger batches only fall out of the cache


@dataclass
class Scorer:
    config: Config
    network: nn.Module
    batches: Batches
    trained: Indices

    @property
    def bf16(self) -> bool:
        return uses_bf16(self.config.train.precision, self.batches.device)

    @contextmanager
    def inference(self) -> Iterator[None]:
        is_ours = not isinstance(self.config.model, CustomConfig)
        with (
            fused(self.network) if is_ours else nullcontext(),
            torch.autocast(self.batches.device.type, torch.bfloat16, enabled=self.bf16),
        ):
            yield

    def settle(self, count: int) -> None:
        """Measure the norms' statistics afresh, on that many batches."""
        if count:
            self._measure_statistics(count)
        if isinstance(self.network, Head):
            rows = np.random.default_rng(0).permutation(self.trained)  # the same on every rank
            batches = self.batches.in_order(rows, self.config.train.batch_size)
            self.network.bound_inputs(x for x, _ in batches)

    def _measure_statistics(self, count: int) -> None:
        train = self.config.train
        seed_epoch(train, train.epochs + 1)
        # Augmented, as the weights know them: products compound any change in a norm's scale.
        batches = self.batches.shuffled(
            self.trained,
            train.batch_size,
            train.augment,
            distributed.own_share(),
            balance=train.balance,
        )
        with self.inference():
            settle_statistics(self.network, (x for x, _ in islice(batches, count)))
        distributed.average_statistics(self.network)

    @functools.cached_property
    def guard(self) -> Guard:
        """Ask only once the training is finished."""
        dataset = self.batches.dataset
        if not dataset.task.data.guard:
            return Guard()
        return fitted_guard(dataset, self.trained, self._logits)

    def answers(self, rows: Indices, *, guarded: bool = False) -> Answers:
        """With its guard, they are those that its bundle gives."""
        dataset, rows = self.batches.dataset, rows[distributed.own_share()]
        truth, classes = dataset.decoded.labels[rows], len(dataset.classes)
        usual, limit = self.guard if guarded else Guard()
        own = answers_from(self._logits(rows, usual), truth, classes, self.batches.device, limit)
        return Answers.joined(distributed.shared(own))

    def bundle(self, last: Epoch, scored: dict[str, Indices]) -> Bundle:
        """With the last epoch's validation, and the scores on further named samples."""
        dataset, shape = self.batches.dataset, self.batches.dataset.input_shape
        metrics: Metrics = {k: cast(float, x) for k, x in last.items() if k.startswith("val_")}
        for name, rows in scored.items():
            metrics |= qualities_of(self.answers(rows, guarded=True), name) if len(rows) else {}
        return Bundle(
            self.config,
            dataset.sample_shape,
            dataset.preprocessing.changed(usual=self.guard.usual),
            dataset.classes,
            metrics | dataclasses.asdict(measure(self.network, shape)),
            dataset.decoded.digest,
            self.guard.logit_limit,
            dataset.task.facts.backbone,
            split_digests=dataset.decoded.split_digests,
            groups_digest=dataset.decoded.groups_digest,
        )

    @torch.no_grad()
    def _logits(self, rows: Indices, usual: Usual | None) -> Iterator[Tensor]:
        self.network.eval()
        size = self.config.train.batch_size
        size *= _GPU_BATCHES if self.batches.device.type == "cuda" else 1
        with self.inference():
            yield from (self.network(x) for x, _ in self.batches.in_order(rows, size, usual))
