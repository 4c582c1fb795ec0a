"""A job as a Ray Tune trial. An actor runs many of them, one after another."""

from typing import Any

from ray import tune

from workers.job import Job, Runner
from workers.ranks import Ranks, own_gpus
from workers.results import FAILURES, Arrived, Event, FailedOnGpu, Reported


class Trial(tune.Trainable):
    """Each step is an epoch, but on GPUs a first step only says which they are.

    A step raises only if a process was lost.
    """

    _runner: Runner | None = None
    _ranks: Ranks | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        resources: list[dict[str, float]] = list(config["job"].resources)
        # With several ranks the trial's own actor only directs them, and reserves nothing.
        return tune.PlacementGroupFactory([{}, *resources] if len(resources) > 1 else resources)

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._has_arrived = not self._job.use_gpu

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"event": self._next_event(self._job)}

    def _next_event(self, job: Job) -> Event:
        if job.ranks > 1 and self._ranks is None:
            self._ranks = Ranks()
        if not self._has_arrived:
            self._has_arrived = True
            return Arrived(self._ranks.gpus() if self._ranks else own_gpus())
        if self._ranks:
            report = self._ranks.advance(job)
        else:
            self._runner = self._runner or job.make_runner()
            report = self._runner.advance(job)
        if report["status"] != "running" and "waiting_for" not in report:
            if job.use_gpu and report["status"] in FAILURES:
                return FailedOnGpu(report, self._ranks.at_fault if self._ranks else own_gpus())
            self.cleanup()
        return Reported(report)

    def cleanup(self) -> None:
        if runner := self._ranks or self._runner:
            runner.release()
