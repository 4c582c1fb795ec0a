"""The devices that a cluster offers, as its nodes come and go, and a trial's share of them."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from polynas.errors import InputError
from polynas.output.text import counted
from search.cluster import autoscaler
from search.cluster.node_checks import living_nodes
from search.space.candidate import Candidate
from workers.results import Gpu

_SECONDS_BETWEEN_LOOKS = 2
_MOST_ON_A_GPU = 4
# Multiply-adds in one batch. Below these a step takes a few milliseconds on a data-centre GPU, and
# most of that is the host's. They are estimates: no GPU has been at hand to measure them.
_TRIALS_BELOW = ((_MOST_ON_A_GPU, 5e9), (2, 15e9))


class Capacity:
    """A device is a GPU or, in a search without any, a CPU core."""

    def __init__(self, name: str, gpus: int | None, per_trial: float | None) -> None:
        self.can_grow = autoscaler.is_running()
        present = float(ray.cluster_resources().get("GPU", 0))
        most = autoscaler.most_gpus(present) if self.can_grow else present
        require_gpus(gpus or 0, most, name)
        expected = most if most < math.inf else present
        self.use_gpu = expected > 0 if gpus is None else gpus > 0
        self.ranks = math.ceil(per_trial or 1)
        self._kind = "GPU" if self.use_gpu else "CPU"
        self._per_trial = per_trial
        self._wanted = gpus or (most if self.use_gpu and most < math.inf else math.inf)
        self._looked, self._nodes = -math.inf, dict[str, dict[str, Any]]()
        if not self.fits_a_trial and not self.can_grow:
            raise InputError(f"{name} has {self._devices_in_words()}, too few for one trial.")

    def __str__(self) -> str:
        text = self._devices_in_words()
        if self._per_trial not in (None, 1):
            at_once = int(self.room() / self.smallest_share + 1e-9)
            text += f", {counted(at_once, 'trial')} at once"
        elif self.smallest_share < 1:
            text += f", with up to {round(1 / self.smallest_share)} small trials on one"
        return text + ("; waiting for more nodes" if self.is_waiting else "")

    @property
    def fits_a_trial(self) -> bool:
        return self.room() >= self.ranks

    @property
    def is_waiting(self) -> bool:
        return self.room() < self._wanted < math.inf or not self.fits_a_trial

    @property
    def nodes(self) -> dict[str, str]:
        """The addresses of those that can train, by id."""
        if time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            alive = living_nodes()
            self._nodes = {x["NodeID"]: x for x in alive if x["Resources"].get(self._kind)}
            self._looked = time.monotonic()
        return {key: node["NodeManagerAddress"] for key, node in self._nodes.items()}

    def room(self, held_idle: float = 0) -> float:
        """The devices that trials may use."""
        return min(self._present - held_idle, self._wanted)

    def has_room_beside(self, gpus: Collection[Gpu]) -> bool:
        """Whether a trial can still be placed if each of these is in another's group of ranks."""
        return self._present // self.ranks > sum(map(self.is_present, gpus))

    def is_present(self, gpu: Gpu) -> bool:
        return gpu.node in self.nodes

    @property
    def smallest_share(self) -> float:
        return self._share(_MOST_ON_A_GPU)

    def share_of(self, candidate: Candidate) -> float:
        """The devices that its trial takes."""
        if candidate.weights == "shared":
            return self._share(1)
        if not candidate.epochs:  # a reading. With one share for all, each finds a warm worker.
            return min(self.smallest_share, 1)
        work = candidate.costs.flops * candidate.config.train.batch_size
        return self._share(next((count for count, limit in _TRIALS_BELOW if 0 < work < limit), 1))

    @property
    def workers(self) -> int:
        """How many large trials can train at once, when all that was asked for is there."""
        devices = self._present if self._wanted == math.inf else self._wanted
        return max(int(devices / self._share(1) + 1e-9), 1)

    def resources(self, share: float) -> tuple[dict[str, float], ...]:
        """What each rank of such a trial reserves."""
        # One core feeds each trial's GPU, unless reserving it could leave a GPU idle.
        has_cores = self._cores_per_gpu * min(self.smallest_share, 1) >= 1 and not self.can_grow
        ranks = math.ceil(share)
        return ({"CPU": int(has_cores), self._kind: share / ranks},) * ranks

    @contextmanager
    def requested(self) -> Iterator[None]:
        """Trials start only where there is room, so the autoscaler has to be told outright."""
        if not self.can_grow:
            yield
            return
        devices = self.ranks if self._wanted == math.inf else int(self._wanted)
        autoscaler.request_resources(bundles=[{self._kind: 1}] * devices)
        try:
            yield
        finally:
            autoscaler.request_resources(bundles=[])

    def _share(self, could_share: int) -> float:
        if self._per_trial is None:
            return 1 / max(min(could_share, self._cores_per_gpu), 1)
        return self.ranks / max(int(1 / self._per_trial + 1e-9), 1)

    @property
    def _cores_per_gpu(self) -> int:
        """On the node that has the fewest. A head without GPUs does not count."""
        nodes = self._resources() if self.use_gpu else []
        return min((int(each.get("CPU", 0) // each["GPU"]) for each in nodes), default=0)

    @property
    def _present(self) -> int:
        return int(sum(each[self._kind] for each in self._resources()))

    def _resources(self) -> list[dict[str, float]]:
        return [self._nodes[key]["Resources"] for key in self.nodes]

    def _devices_in_words(self) -> str:
        noun, devices = "GPU" if self.use_gpu else "CPU core", int(self.room())
        if devices < self._wanted < math.inf:
            return f"{devices} of {counted(int(self._wanted), noun)}"
        return counted(devices, noun)


def require_gpus(wanted: int, available: float, where: str) -> None:
    if wanted <= available:
        return
    advice = f"Use --gpus {available:g}" if available else "Leave out --gpus to use its CPU cores"
    raise InputError(
        f"--gpus {wanted}: {where} has {counted(int(available), 'GPU')}. "
        f"{advice}, or join a larger cluster with --address."
    )
