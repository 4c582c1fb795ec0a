"""How many trials a cluster runs at once, as its nodes come and go."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private.worker import global_worker
from ray.autoscaler.sdk import request_resources
from ruamel.yaml import YAML

from polynas.errors import InputError
from search.output.text import counted

LAUNCHED_CONFIG = Path("~/ray_bootstrap_config.yaml")  # where `ray up` leaves it on the head

_SECONDS_BETWEEN_LOOKS = 2


class Workforce:
    """A device is a GPU or, in a search without any, a CPU core."""

    def __init__(
        self, name: str, gpus: int | None, per_trial: float | None, packing: Callable[[], int]
    ) -> None:
        self._can_grow = _can_grow()
        present, most = ray.cluster_resources(), _most_gpus(self._can_grow)
        require_gpus(gpus or 0, most, name)
        expected = most if most < math.inf else present.get("GPU", 0)
        self.use_gpu = expected > 0 if gpus is None else gpus > 0
        if per_trial is None:
            # Each trial needs a core to feed its GPU.
            cores = int(present.get("CPU", 0) // (present.get("GPU") or math.inf))
            per_trial = 1 / min(packing(), cores) if self.use_gpu and cores > 1 else 1
        self.ranks = math.ceil(per_trial)
        self._kind = "GPU" if self.use_gpu else "CPU"
        self._per_trial = per_trial
        self._wanted = gpus or (most if self.use_gpu and most < math.inf else math.inf)
        self._looked, self._nodes = -math.inf, dict[str, dict[str, Any]]()
        if not self.slots and not self._can_grow:
            raise InputError(f"{name} has {self._devices_in_words()}, too few for one trial.")
        # One core feeds each GPU, unless reserving it could leave a GPU idle.
        has_cores = all(
            x.get("CPU", 0) >= self._slots_on(x.get("GPU", 0), 1) for x in self._shares()
        )
        self._cpus_beside_gpu = int(has_cores and not self._can_grow)

    def __str__(self) -> str:
        text = self._devices_in_words()
        if self._per_trial != 1:
            text += f", {counted(self.slots, 'trial')} at once"
        if self._devices < self._wanted < math.inf or not self.slots:
            text += "; waiting for more nodes"
        return text

    @property
    def slots(self) -> int:
        return self._slots_on(self._devices, self.ranks)

    @property
    def bundles(self) -> list[dict[str, float]]:
        """What each rank of a trial reserves."""
        share = self._per_trial / self.ranks
        return [{"CPU": self._cpus_beside_gpu, self._kind: share}] * self.ranks

    @property
    def nodes(self) -> dict[str, str]:
        """The addresses of those that can train, by id."""
        if time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            alive = (each for each in ray.nodes() if each["Alive"])
            self._nodes = {x["NodeID"]: x for x in alive if x["Resources"].get(self._kind)}
            self._looked = time.monotonic()
        return {key: node["NodeManagerAddress"] for key, node in self._nodes.items()}

    @contextmanager
    def requested(self) -> Iterator[None]:
        """Trials start only where there is room, so the autoscaler has to be told outright."""
        if not self._can_grow:
            yield
            return
        devices = self.ranks if self._wanted == math.inf else int(self._wanted)
        request_resources(bundles=[{self._kind: 1}] * devices)
        try:
            yield
        finally:
            request_resources(bundles=[])

    @property
    def _devices(self) -> int:
        return int(min(sum(each[self._kind] for each in self._shares()), self._wanted))

    def _shares(self) -> list[dict[str, float]]:
        return [self._nodes[key]["Resources"] for key in self.nodes]

    def _slots_on(self, devices: float, ranks: int) -> int:
        return int(devices) * max(int(1 / self._per_trial + 1e-9), 1) // ranks

    def _devices_in_words(self) -> str:
        noun = "GPU" if self.use_gpu else "CPU core"
        if self._devices < self._wanted < math.inf:
            return f"{self._devices} of {counted(int(self._wanted), noun)}"
        return counted(self._devices, noun)


def require_gpus(wanted: int, available: float, where: str) -> None:
    if wanted <= available:
        return
    advice = f"Use --gpus {available:g}" if available else "Leave out --gpus to use its CPU cores"
    raise InputError(
        f"--gpus {wanted}: {where} has {counted(int(available), 'GPU')}. "
        f"{advice}, or join a larger cluster with --address."
    )


def _can_grow() -> bool:
    """Only an autoscaler gives nodes a type."""
    nodes = global_worker.gcs_client.get_all_node_info()  # type: ignore[attr-defined]
    return any(each.node_type_name for each in nodes.values())


def _most_gpus(can_grow: bool) -> float:
    """Once the cluster has grown all it can. Infinite if machines of unknown kinds may join."""
    present = float(ray.cluster_resources().get("GPU", 0))
    if not can_grow:
        return present
    if not (file := LAUNCHED_CONFIG.expanduser()).is_file():
        return math.inf
    config = YAML(typ="safe").load(file)
    if config["provider"]["type"] == "local":
        is_whole = sum(each["Alive"] for each in ray.nodes()) > config["max_workers"]
        return present if is_whole else math.inf
    gpus = (
        kind.get("resources", {}).get("GPU", 0)
        * (kind.get("max_workers", 0) + (name == config["head_node_type"]))
        for name, kind in config["available_node_types"].items()
    )
    return float(max(present, sum(gpus)))
