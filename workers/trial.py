"""A job as a Ray Tune trial. An actor runs many of them, one after another."""

import time
from typing import Any, cast

import ray
from ray import tune
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from workers.job import Job, Runner
from workers.results import Report

_SECONDS_BETWEEN_TRIES = 3  # at storage that has failed


class Trial(tune.Trainable):
    """Each step is an epoch. A step raises only if a process was lost, and then it starts anew."""

    _runner: "Runner | _Ranks | None" = None

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._has_unstored_epoch = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        job = self._job
        self._runner = self._runner or (_Ranks() if job.ranks > 1 else job.make_runner())
        report = (self._runner.flush if self._has_unstored_epoch else self._runner.advance)(job)
        if is_waiting := "waiting_for" in report:
            time.sleep(_SECONDS_BETWEEN_TRIES)
        self._has_unstored_epoch = is_waiting and bool(report["history"])
        if has_ended := report["status"] != "running" and not is_waiting:
            self.cleanup()
        return {"report": report, "done": has_ended}

    def cleanup(self) -> None:
        if self._runner is not None:
            self._runner.release()


class _Rank:
    def __init__(self, job: Job) -> None:
        self._runner = job.make_runner()

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self._runner, method)(*args)


class _Ranks:
    """A runner in an actor for each bundle of the trial's placement group. They die with it."""

    def __init__(self) -> None:
        self._actors: list[Any] = []

    def advance(self, job: Job) -> Report:
        self._actors = self._actors or _start_ranks(job)
        first, *_ = pending = [each.call.remote("advance", job) for each in self._actors]
        while pending:
            [done], pending = ray.wait(pending)
            report: Report = ray.get(done)
            could_not_start = "waiting_for" in report and not report["history"]
            if could_not_start or report["status"] in ("failed", "out_of_memory"):
                # The others may be waiting for this one, for ever.
                while self._actors:
                    ray.kill(self._actors.pop())
                return report
        return cast(Report, ray.get(first))

    def flush(self, job: Job) -> Report:
        return cast(Report, ray.get(self._actors[0].call.remote("flush", job)))

    def release(self) -> None:
        for each in self._actors:
            each.call.remote("release")


def _start_ranks(job: Job) -> list[Any]:
    group: Any = ray.util.get_current_placement_group()
    actors: list[Any] = [
        ray.remote(_Rank)
        .options(
            num_cpus=bundle.get("CPU", 0),
            num_gpus=bundle.get("GPU", 0),
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, index),
        )
        .remote(job)
        for index, bundle in enumerate(group.bundle_specs)
    ]
    addresses = ray.get([each.address.remote() for each in actors])
    port = ray.get(actors[0].call.remote("host", addresses[0]))
    ray.get(
        [
            actor.call.remote("join", address, addresses[0], port, rank, job)
            for rank, (actor, address) in enumerate(zip(actors, addresses, strict=True))
        ]
    )
    return actors
