"""Finds or starts a Ray cluster."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import ray
import torch

from polynas.config.train import TrainConfig
from polynas.cores import usable_cores
from polynas.errors import InputError, RunError, cause_of
from polynas.files import cache_root
from search.cluster import ray_internals
from search.cluster.capacity import Capacity, require_gpus
from workers.engines import require_engine

_PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # In spite of its name, this keeps a node on loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_LONGEST_TEMP_FOLDER = 20  # with our part and Ray's added, a socket's path must fit in 107 bytes
_OBJECT_STORE_BYTES = 128 * 2**20  # only small reports pass through it
_SECONDS_TO_CONNECT = 5
_OUR_ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Cluster:
    address: str | None  # None for a private one
    gpus: int | None  # as asked for
    gpus_per_trial: float | None = None  # None gives each trial the share that suits it

    @classmethod
    def find(
        cls, address: str | None, gpus: int | None, gpus_per_trial: float | None = None
    ) -> "Cluster":
        """Quick, so that a request that cannot be met fails before any real work."""
        if gpus is not None and gpus < 0:
            raise InputError(f"--gpus must be 0 or more, not {gpus}.")
        share = 1 if gpus_per_trial is None else gpus_per_trial
        if not (0.01 <= share <= 1 or (share > 1 and share % 1 == 0)):
            raise InputError(f"--gpus-per-trial must be 0.01 to 1, or whole, not {share:g}.")
        if gpus and share > gpus:
            raise InputError(f"--gpus-per-trial {share:g} is more than --gpus {gpus}.")
        if ray.is_initialized():
            address = str(ray.get_runtime_context().gcs_address)
        else:
            address = _running_cluster(address)
        if address is None and gpus:
            require_gpus(gpus, torch.cuda.device_count(), "this machine")
        return cls(address, gpus, gpus_per_trial)

    def __str__(self) -> str:
        return f"the Ray cluster at {self.address}" if self.address else "a private Ray cluster"

    def require_fit(self, recipes: Iterable[TrainConfig]) -> None:
        """Refuse what several ranks could not train."""
        for train in recipes if (ranks := int(self.gpus_per_trial or 1)) > 1 else ():
            require_engine("deepspeed")
            if train.engine == "torch":
                raise InputError(f"{ranks} ranks need DeepSpeed. Leave out train.engine.")
            if train.batch_size < 2 * ranks:
                raise InputError(f"{ranks} ranks need a train.batch_size of {2 * ranks} or more.")

    @contextmanager
    def connected(self) -> Iterator[None]:
        with ExitStack() as stack:
            if not ray.is_initialized():
                with ray_internals.discreet_connecting():
                    self._connect(stack)
            yield

    def workers(self) -> int:
        """How many large trials can train at once. It starts no cluster to find out."""
        if self.address is not None:
            with self.connected():
                return self.capacity().workers
        gpus = torch.cuda.device_count() if self.gpus is None else self.gpus
        return max(int((gpus or _cores()) / (self.gpus_per_trial or 1) + 1e-9), 1)

    def capacity(self) -> Capacity:
        """Only while it is connected."""
        return Capacity(str(self), self.gpus, self.gpus_per_trial)

    def _connect(self, stack: ExitStack) -> None:
        # Ray puts the current folder first on its workers' path, where a user's workers.py
        # would hide our package.
        if self.address is not None:
            stack.callback(ray.shutdown)
            try:
                with chdir(_OUR_ROOT):
                    ray.init(self.address)
            except ConnectionError as error:
                raise InputError(f"cannot join {self}: {cause_of(error)}.") from None
            return
        # Slow, so not before the input is checked.
        from search.cluster.tune_internals import inheriting_environment

        environment = _PRIVATE_ENVIRONMENT | {"POLYNAS_CACHE": str(cache_root())}
        stack.enter_context(patch.dict(os.environ, environment))
        stack.enter_context(ray_internals.on_loopback_only())
        stack.enter_context(inheriting_environment())
        temp = tempfile.TemporaryDirectory(
            prefix="polynas-", dir=_folder_for_sockets(), ignore_cleanup_errors=True
        )
        stack.enter_context(temp)
        stack.callback(ray.shutdown)
        try:
            with chdir(_OUR_ROOT):
                ray.init(
                    "local",
                    num_cpus=_cores(),
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=temp.name,
                )
        except Exception as error:  # Ray raises a bare one when its fixed wait runs out
            raise RunError(
                f"{self} did not start: {cause_of(error)}. A busy machine can cause that, "
                "most of all just after an install. The same command tries again."
            ) from error


def _cores() -> int:
    return min(ray_internals.core_quota(), usable_cores())


def _running_cluster(given: str | None) -> str | None:
    """The address of the cluster to join, or None for a private one."""
    address, source = given, f"--address {given}"
    # `ray job` keeps a dashboard's URL in the same variable, and that is not meant for us.
    if not given and not _is_dashboard(inherited := os.environ.get("RAY_ADDRESS", "")):
        address, source = inherited, f"RAY_ADDRESS={inherited}"
    if not address or address == "auto":
        noted = ray_internals.started_address()
        if noted is not None and _answers(noted):
            return noted
        if address:
            raise InputError(f"{source}: no Ray cluster is running on this machine.")
    elif _is_dashboard(address):
        raise InputError(
            f"{source} is a dashboard. Give the cluster's own HOST:PORT, usually on port 6379, "
            "or send the command there with `ray job submit`."
        )
    elif address != "local":
        if not _answers(address):
            raise InputError(f"{source}: no Ray cluster answers there. Give HOST:PORT.")
        return address
    return None


def _is_dashboard(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def _folder_for_sockets() -> str:
    usual = tempfile.gettempdir()
    has_ports_instead = sys.platform == "win32"
    return usual if has_ports_instead or len(usual) <= _LONGEST_TEMP_FOLDER else "/tmp"


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True
