"""Where Ray Tune's insides are changed, so that it can run a search of days."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray.air.execution._internal import actor_manager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune import Callback
from ray.tune.analysis import experiment_analysis
from ray.tune.execution import tune_controller
from ray.tune.progress_reporter import TrialProgressCallback


@contextmanager
def patched_tune() -> Iterator[None]:
    deaths = (RayActorError, OutOfMemoryError)
    with (
        # Otherwise Tune ends the whole search when Ray kills one worker for its memory.
        patch.object(actor_manager, "RayActorError", deaths),
        patch.object(tune_controller, "RayActorError", deaths),
        patch("ray.tune.tune.TuneController", _ForgetfulController),
        # At the end it would complain that it finds no results, which only our database has.
        patch.object(experiment_analysis.logger, "disabled", True),
    ):
        yield


class _ForgetfulController(tune_controller.TuneController):
    """Tune's own keeps every trial, walks through them at each step, and saves them at the end."""

    def __init__(self, *, callbacks: list[Callback], **options: Any) -> None:
        wanted = [each for each in callbacks if not isinstance(each, TrialProgressCallback)]
        super().__init__(callbacks=wanted, **options)

    def step(self) -> None:
        super().step()  # type: ignore[no-untyped-call]
        # One stays, since Tune cannot sum up an experiment that has none.
        for trial in [each for each in self._trials[:-1] if each.is_finished()]:
            self._trials.remove(trial)
            self._trial_metadata.pop(trial.trial_id, None)
            for known in (self._live_trials, self._stopped_trials, self._failed_trials):
                known.discard(trial)
            self._trials_to_cache.discard(trial)
        # Nor does it let go of an actor's answers, and ours are reused for ever.
        manager = self._actor_manager
        awaited = manager._actor_task_events.get_futures()
        for futures in manager._tracked_actors_to_task_futures.values():
            futures.intersection_update(awaited)

    def cleanup(self) -> None:
        # They hold nothing of value now, and Tune would give each seconds to end by itself.
        for actor, _ in self._actor_manager._live_actors_to_ray_actors_resources.values():
            ray.kill(actor)
        super().cleanup()  # type: ignore[no-untyped-call]
