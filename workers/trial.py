"""A job as a Ray Tune trial. An actor runs many of them, one after another."""

import time
from typing import Any

from ray import tune

from workers.job import Job, Runner
from workers.ranks import Ranks, own_gpus
from workers.results import FAILURES

_SECONDS_BETWEEN_TRIES = 3  # at storage that has failed
_SECONDS_IDLE = 0.5


class Trial(tune.Trainable):
    """Each step is an epoch. A step raises only if a process was lost, and then it starts anew.

    On GPUs, a first step only says which they are. If the job avoids one of them, the trial stays
    idle until it is stopped, which keeps other trials away.
    """

    _runner: Runner | None = None
    _ranks: Ranks | None = None
    _is_spent = False

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundles: list[dict[str, float]] = list(config["job"].bundles)
        # With several ranks the trial's own actor only directs them, and reserves nothing.
        return tune.PlacementGroupFactory([{}, *bundles] if len(bundles) > 1 else bundles)

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._has_unstored_epoch = False
        self._has_arrived = not self._job.use_gpu
        self._is_idle = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        job = self._job
        if self._is_spent:
            raise RuntimeError("this process ends, since a CUDA error may outlast its trial")
        if job.ranks > 1 and self._ranks is None:
            self._ranks = Ranks()
        if not self._has_arrived:
            gpus = self._ranks.gpus() if self._ranks else own_gpus()
            self._has_arrived, self._is_idle = True, not job.avoided.isdisjoint(gpus)
            return {"arrived_on": gpus}
        if self._is_idle:
            time.sleep(_SECONDS_IDLE)
            return {"is_idle": True}
        return self._train(job)

    def cleanup(self) -> None:
        if not self._is_spent and (runner := self._ranks or self._runner):
            runner.release()

    def _train(self, job: Job) -> dict[str, Any]:
        if not self._ranks:
            self._runner = self._runner or job.make_runner()
        runner = self._ranks or self._runner
        assert runner is not None
        report = (runner.flush if self._has_unstored_epoch else runner.advance)(job)
        if is_waiting := "waiting_for" in report:
            time.sleep(_SECONDS_BETWEEN_TRIES)
        self._has_unstored_epoch = is_waiting and bool(report["history"])
        if job.use_gpu and report["status"] in FAILURES and not is_waiting:
            self._is_spent = True
            return {
                "report": report,
                "failed_on": self._ranks.at_fault if self._ranks else own_gpus(),
            }
        if has_ended := report["status"] != "running" and not is_waiting:
            self.cleanup()
        return {"report": report, "done": has_ended}
