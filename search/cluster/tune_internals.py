"""Every use of Ray Tune's private names.

`Tuner.fit` owns its loop, cannot leave a trial waiting for a decision, and keeps every trial for a
restore that would disagree with our database. So the session steps Tune's controller itself.
"""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.air.execution._internal import actor_manager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.train._internal.storage import StorageContext
from ray.tune.execution import class_cache, tune_controller
from ray.tune.experiment import Trial

from polynas.files import remove

Outcome = dict[str, Any] | Exception  # a step's result, or what ended its actor

_MOST_STARTING = 4096  # or it would start a few actors at a time


@contextmanager
def surviving_memory_kills() -> Iterator[None]:
    """Otherwise Tune ends the whole search when Ray kills one worker for its memory."""
    deaths = (RayActorError, OutOfMemoryError)
    with (
        patch.object(actor_manager, "RayActorError", deaths),
        patch.object(tune_controller, "RayActorError", deaths),
        patch.dict(os.environ, RAY_CHDIR_TO_TRIAL_DIR="0"),
    ):
        yield


@contextmanager
def inheriting_environment() -> Iterator[None]:
    """Told it again, Ray would start each worker by way of another process, and a second later."""
    with (
        patch.object(class_cache, "DEFAULT_ENV_VARS", {}),
        patch.object(class_cache, "ENV_VARS_TO_PROPAGATE", set()),
    ):
        yield


class SteppedController(tune_controller.TuneController):
    """A trial takes one step and then waits. One that has ended is forgotten."""

    def __init__(self, trainable: type[tune.Trainable], scratch: str) -> None:
        super().__init__(storage=StorageContext(scratch, "trials"), reuse_actors=True)
        tune.register_trainable("polynas", trainable)
        self._max_pending_trials = _MOST_STARTING
        # A new actor spends seconds on imports, so a free one waits for the next trial.
        self._actor_cache._max_num_objects = defaultdict(lambda: math.inf)  # type: ignore[assignment]
        self._named: dict[str, Trial] = {}
        self._outcomes: list[tuple[str, Outcome]] = []

    def start(self, name: str, config: dict[str, Any]) -> None:
        self._named[name] = Trial(
            "polynas",
            config=config,
            trial_id=name,
            storage=self._storage,
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        self.add_trial(self._named[name])

    def proceed(self, name: str) -> None:
        self._schedule_trial_train(self._named[name])

    def end(self, name: str, *, reuse: bool) -> None:
        trial = self._named.pop(name)
        if not reuse and trial.temporary_state.ray_actor:
            ray.kill(trial.temporary_state.ray_actor)
        self._schedule_trial_stop(trial, None if reuse else RuntimeError("not to be reused"))
        self._trials.remove(trial)
        self._trial_metadata.pop(name, None)
        for known in (self._live_trials, self._stopped_trials, self._failed_trials):
            known.discard(trial)
        self._trials_to_cache.discard(trial)
        self._resetting_trials.discard(trial)
        for folder in filter(None, (trial.local_path, trial.path)):
            remove(Path(folder))

    def outcomes(self, patience: float) -> list[tuple[str, Outcome]]:
        self._maybe_add_actors()
        if self._pending_trials - self._resetting_trials:
            # No free actor suited it, and they may hold the devices that it needs.
            self._cleanup_cached_actors(force_all=True)
        manager, until = self._actor_manager, time.monotonic() + patience
        if not manager.next(timeout=patience):
            # With no trial at work Ray does not wait, and spinning would starve the sampler.
            time.sleep(max(until - time.monotonic(), 0))
        self._cleanup_stopping_actors()
        # Tune never lets go of an actor's answers, and ours are reused for ever.
        awaited = manager._actor_task_events.get_futures()
        for futures in manager._tracked_actors_to_task_futures.values():
            futures.intersection_update(awaited)
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def close(self) -> None:
        # They hold nothing of value now, and Tune would wait for their epochs.
        for actor, _ in self._actor_manager._live_actors_to_ray_actors_resources.values():
            ray.kill(actor)
        self._actor_manager.cleanup()

    def _on_training_result(self, trial: Trial, result: dict[str, Any]) -> None:
        self._outcomes.append((trial.trial_id, result))

    def _trial_task_failure(self, trial: Trial, exception: Exception) -> None:
        if trial.trial_id in self._named:
            tune_controller.logger.error("A worker was lost: %s", exception)
            self._outcomes.append((trial.trial_id, exception))
            self.end(trial.trial_id, reuse=False)
            # Nothing watches the free actors, and they may have been lost with this one.
            self._cleanup_cached_actors(force_all=True)
