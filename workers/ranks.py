"""The processes that train one job together, as Ray actors."""

import os
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from workers.job import Job
from workers.results import FAILURES, Gpu, Report


def own_gpus() -> list[Gpu]:
    """Those that Ray has given the calling process."""
    node, address = ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address()
    return [Gpu(node, address, str(each)) for each in ray.get_gpu_ids()]


class Ranks:
    """A runner in an actor for each bundle of the trial's placement group. They die with it."""

    def __init__(self) -> None:
        self._actors: list[Any] = []
        self._has_joined = self._has_unstored_epoch = False
        self.at_fault: list[Gpu] = []
        """The GPU of the rank that failed first, if one did."""

    def gpus(self) -> list[Gpu]:
        """In the order of the ranks."""
        self._actors = self._actors or _start_actors()
        return [gpu for own in ray.get([x.gpus.remote() for x in self._actors]) for gpu in own]

    def advance(self, job: Job) -> Report:
        if not self._has_joined:
            self._join(job)
        # Only the first rank stores, and the others must not go on without it.
        ranks = self._actors[:1] if self._has_unstored_epoch else self._actors
        pending = asked = [each.call.remote("advance", job) for each in ranks]
        self._has_unstored_epoch = False
        while pending:
            [done], pending = ray.wait(pending)
            report = cast(Report, ray.get(done))
            could_not_start = "waiting_for" in report and not report["history"]
            if could_not_start or report["status"] in FAILURES:
                self.at_fault = ray.get(self._actors[asked.index(done)].gpus.remote())
                # The others may be waiting for this one, for ever.
                while self._actors:
                    ray.kill(self._actors.pop())
                self._has_joined = False
                return report
        report = cast(Report, ray.get(asked[0]))
        self._has_unstored_epoch = "waiting_for" in report
        return report

    def release(self) -> None:
        self._has_unstored_epoch = False
        for each in self._actors if self._has_joined else ():
            each.call.remote("release")

    def _join(self, job: Job) -> None:
        gpus, actors = self.gpus(), self._actors
        started = [each.start.remote(job, gpus) for each in actors]
        addresses, places = zip(*ray.get(started), strict=True)
        port = ray.get(actors[0].call.remote("host", addresses[0]))
        ray.get(
            [
                actor.call.remote("join", addresses[n], addresses[0], port, n, job.ranks, places[n])
                for n, actor in enumerate(actors)
            ]
        )
        self._has_joined = True


class _Rank:
    def __init__(self) -> None:
        self._gpus = own_gpus()

    def gpus(self) -> list[Gpu]:
        return self._gpus

    def start(self, job: Job, everyones: list[Gpu]) -> tuple[str, int | None]:
        """Return its address, and its GPU's place among those that it now sees."""
        place = None
        for own in self._gpus:
            # NCCL may refuse a neighbour that it cannot see. CUDA reads this once, as it starts.
            neighbours = sorted(each for each in everyones if each.node == own.node)
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(each.number for each in neighbours)
            place = neighbours.index(own)
        self._runner = job.make_runner()
        return str(ray.util.get_node_ip_address()), place

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self._runner, method)(*args)


def _start_actors() -> list[Any]:
    group: Any = ray.util.get_current_placement_group()
    return [
        ray.remote(_Rank)
        .options(
            num_cpus=bundle.get("CPU", 0),
            num_gpus=bundle.get("GPU", 0),
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, index),
        )
        .remote()
        for index, bundle in enumerate(group.bundle_specs)
    ]
