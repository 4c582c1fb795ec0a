"""One training for many networks. docs/sharing.md has the method and the reasons."""

import functools
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from polynas.bundle import Bundle
from polynas.config.families import ModelConfig, parse_model
from polynas.config.resolve import Config
from polynas.config.train import small_side
from polynas.data.batches import Batch, Batches
from polynas.data.splits import Splits
from polynas.metrics import Answers
from polynas.seen import Learned
from polynas.sharing.weights import SharedWeights
from workers import distributed
from workers.checkpoint import Checkpoint
from workers.loop import Training
from workers.results import Epoch, repeated_seconds
from workers.sharing.plans import ROUNDS, Inherits, Shares
from workers.sharing.reading import Reading
from workers.sharing.recipes import config_for
from workers.sharing.supernet import Supernet
from workers.tasks import Classification
from workers.weight_roles import Role

# The largest of them teaches the others. With fewer, large networks score too low. With the very
# largest every time, there are fewer steps, and all but that one lose.
_DRAWS_FOR_THE_LEADER = 16
_SHARE_TAUGHT, _SHARE_OF_FOLLOWERS = 0.5, 0.5  # of their loss, and of the whole
_SMALLEST_HALF = 4  # of a batch, for its norms
_STEPS_TO_TIME = 24


class Sharing(Classification):
    """The first network of a step learns from the labels, and the others from it too."""

    uses_every_weight = False

    def __init__(
        self, config: Config, batches: Batches, start: SharedWeights | None, plan: Shares
    ) -> None:
        super().__init__(config, batches, start)
        self.models = list(map(parse_model, plan.models))

    def build(self) -> Supernet:
        def member(model: ModelConfig) -> nn.Module:
            self._inherit(network := model.build(self._shape, len(self._classes)), model)
            return network

        return Supernet(self.models, member, self._shape, self._device)

    def roles(self, network: nn.Module) -> dict[Tensor, Role]:
        assert isinstance(network, Supernet)
        return network.roles

    def start(self, network: nn.Module, first_images: Callable[[], Tensor]) -> None:
        """The members have brought their own."""

    def loss(self, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        leader, followers = logits.chunk(2)
        first, others = (Classification.loss(self, x, images, labels) for x in (leader, followers))
        taught = functional.cross_entropy(followers, leader.detach().softmax(dim=1))
        return first.lerp(others.lerp(taught, _SHARE_TAUGHT), _SHARE_OF_FOLLOWERS)


class SharedTraining(Training):
    """Its epochs are rounds, with as many samples as the plan's time or passes allow.

    It ends as a reading of its own config, which makes it a trial like any other.
    """

    network: Supernet

    def __init__(
        self,
        config: Config,
        batches: Batches,
        splits: Splits,
        start: SharedWeights | None,
        plan: Shares,
        saved: Checkpoint,
        named: Collection[str],
    ) -> None:
        self._splits, self._plan = splits, plan
        self._config_to_read = config_for(Inherits(0, 0), config, batches.dataset.task, named)
        config = config_for(plan, config, batches.dataset.task, named)
        task, side = Sharing(config, batches, start, plan), batches.dataset.input_shape.height
        if not all(each.takes_side(small_side(side)) for each in task.models):
            config = replace(config, train=config.train.changed(small_epochs=0))
        super().__init__(config, batches, splits, task, saved=saved)
        self._all_rows = self.rows
        self._optimizer.register_step_pre_hook(lambda *_: self.network.forget_unused_gradients())

    def run_epoch(self) -> Epoch:
        rng = np.random.default_rng([self.config.train.seed, len(self.history)])
        self.rows = np.resize(rng.permutation(self._all_rows), self._samples_next())
        epoch = super().run_epoch()
        epoch["samples"] = len(self.rows)
        return epoch

    def speed_up(self) -> float:
        """No graph can hold a pass that changes at each step."""
        return 0

    def weights(self) -> SharedWeights:
        dataset = self._batches.dataset
        learned = Learned.from_training_split(dataset)
        return SharedWeights(self.network.tensors(), dataset.classes, learned)

    def bundle(self, *, test: bool = False) -> Bundle:
        self.scorer = self._reading.scorer
        return self.scorer.bundle(self.history[-1], {})  # with folds, that has the pooled scores

    @functools.cached_property
    def _reading(self) -> Reading:
        config = self._config_to_read
        task = Classification(config, self._batches, self.weights())
        (reading := Reading(config, self._batches, self._splits, task)).run_epoch()
        return reading

    def _validate(self, epoch: int) -> Answers | None:
        return self._reading.validation if epoch == ROUNDS else None

    def _samples_next(self) -> int:
        train, done = self.config.train, len(self.history)
        samples = self._plan.passes * len(self._all_rows) / ROUNDS
        if self._plan.seconds is not None and not done:
            samples = min(samples, _STEPS_TO_TIME * train.batch_size)
        elif self._plan.seconds is not None:
            last, left = (
                self.history[-1],
                self._plan.seconds - sum(x["seconds"] for x in self.history),
            )
            before, now, coming = map(train.work, (done - 1, done, done + 1))
            pace = last["samples"] * (now - before) / repeated_seconds(last) / (coming - now)
            samples = min(samples, pace * left / (ROUNDS - done))
        least = min(train.batch_size, len(self._all_rows))
        return max(int(distributed.shared(samples)[0]), least)

    def _shuffled(self) -> Iterator[Batch]:
        # Every rank must choose alike, and torch's generator is each rank's own.
        rng = random.Random(f"{self.config.train.seed}/{len(self.history)}")
        members = range(len(self._plan.models))

        def choosing(batch: Batch) -> Batch:
            leader = max(rng.choices(members, k=_DRAWS_FOR_THE_LEADER))
            # Most draws are large, and the cheap half of the front needs its turns too.
            followers = rng.choice(members), min(rng.choices(members, k=3))
            self.network.chosen = (leader, *followers[: max(len(batch[0]) // _SMALLEST_HALF, 1)])
            return batch

        return map(choosing, super()._shuffled())
