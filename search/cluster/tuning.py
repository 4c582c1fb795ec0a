"""Runs a queue's trials on Ray Tune.

Every launch is a new `Tuner` that keeps nothing: `Tuner.restore` cannot extend a search, and
after a crash its state and the database's disagree.
"""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from polynas.files import remove
from search.cluster.tune_patches import patched_tune
from search.scheduling.queue import TrialQueue
from search.scheduling.seating import Seat, Seating
from workers.job import Job
from workers.trial import Trial

_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "4096",  # or it would start one actor at a time
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints tables even when told to be silent
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run_trials(
    queue: TrialQueue,
    seating: Seating,
    make_job: Callable[[Seat], Job],
    on_step: Callable[[], None],
) -> None:
    """Return when the queue has no more work. A signal raises KeyboardInterrupt."""
    with (
        tempfile.TemporaryDirectory(prefix="polynas-", ignore_cleanup_errors=True) as scratch,
        patch.dict(os.environ, _TUNE_ENVIRONMENT),
        patched_tune(),
        _noting_signals() as interrupted,
    ):
        bridge = _Bridge(queue, seating, make_job, on_step, interrupted)
        tune.Tuner(
            Trial,
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(bridge),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="trials",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Listener(bridge)],
                stop=_Stopper(bridge),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if bridge.fault is not None:
        raise bridge.fault
    if interrupted.is_set():
        raise KeyboardInterrupt


class _Bridge:
    """The state that Tune's three hooks share."""

    def __init__(
        self,
        queue: TrialQueue,
        seating: Seating,
        make_job: Callable[[Seat], Job],
        on_step: Callable[[], None],
        interrupted: threading.Event,
    ) -> None:
        self.queue = queue
        self.make_job = make_job
        self.seating = seating
        self.on_step = on_step
        self.interrupted = interrupted
        self.fault: Exception | None = None

    @property
    def must_stop(self) -> bool:
        return bool(self.interrupted.is_set() or self.fault or self.queue.must_end)

    @contextmanager
    def keeping_faults(self) -> Iterator[None]:
        """Tune would bury an error of ours inside one of its own."""
        try:
            yield
        except Exception as error:
            self.fault = error

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its hooks for a restore that we never ask for.
        return type(None), ()

    def __deepcopy__(self, memo: Any) -> "_Bridge":
        return self


class _Searcher(Searcher):
    def __init__(self, bridge: _Bridge) -> None:
        super().__init__()
        self._bridge = bridge

    def suggest(self, trial_id: str) -> Any:
        bridge = self._bridge
        with bridge.keeping_faults():
            bridge.on_step()
            if not bridge.must_stop and (seat := bridge.seating.admit(trial_id)):
                return {"job": bridge.make_job(seat)}
        # While any trial runs, its worker may die and hand the trial back.
        return None if bridge.seating.seats else Searcher.FINISHED

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Listener(tune.Callback):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if not self._bridge.must_stop:
            return
        # Tune would wait for their epochs, which no one is left to report to.
        for trial in trials:
            if trial.trial_id in self._bridge.seating.seats and trial.temporary_state.ray_actor:
                ray.kill(trial.temporary_state.ray_actor)

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self._bridge.seating.seats.pop(trial.trial_id, None)
        for folder in filter(None, (trial.local_path, trial.path)):
            remove(Path(folder))

    def on_trial_error(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        bridge = self._bridge
        if bridge.must_stop:
            bridge.seating.seats.pop(trial.trial_id, None)
            return
        # `get_error` looks in the storage folder, to which Tune has not yet copied it.
        file = Path(trial.error_file or "")
        error = file.read_text(errors="replace").strip() if file.is_file() else "cause unknown"
        out_of_memory = "running low on memory" in error
        cause = "Ray killed it for memory" if out_of_memory else error.rpartition("\n")[2]
        with bridge.keeping_faults():
            bridge.seating.died(trial.trial_id, cause, out_of_memory=out_of_memory)


class _Stopper(tune.Stopper):
    def __init__(self, bridge: _Bridge) -> None:
        self._bridge = bridge

    def __call__(self, trial_id: str, result: Any) -> bool:
        """Tune asks this first about every result, so this is where reports arrive."""
        seating = self._bridge.seating
        with self._bridge.keeping_faults():
            if "is_idle" in result:
                return seating.may_leave(trial_id)
            # Each is taken out, since Tune keeps every trial's last result.
            if "arrived_on" in result:
                seating.arrived(trial_id, result.pop("arrived_on"))
            elif "failed_on" in result:
                # If it were stopped, Tune would reuse its process. Its next step ends that.
                seating.failed(trial_id, result.pop("report"), result.pop("failed_on"))
            else:
                return seating.reported(trial_id, result.pop("report"))
            return False
        return True

    def stop_all(self) -> bool:
        return self._bridge.must_stop


@contextmanager
def _noting_signals() -> Iterator[threading.Event]:
    """Let the first Ctrl-C or SIGTERM end the search between two writes. A second acts at once."""
    noted = threading.Event()

    def note(*_: Any) -> None:
        if noted.is_set():
            raise KeyboardInterrupt
        noted.set()

    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {each: signal.signal(each, note) for each in signals}
    try:
        yield noted
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
