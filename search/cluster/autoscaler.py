"""What Ray's autoscaler can add to a cluster, and what it has to say when it does not."""

import math
import os
import re
import time
from pathlib import Path

import ray
from ray.autoscaler.sdk import request_resources
from ruamel.yaml import YAML

from search.cluster.node_checks import ask_node
from search.cluster.ray_internals import has_typed_nodes, log_folder

__all__ = ["Complaints", "is_running", "most_gpus", "request_resources"]

LAUNCHED_CONFIG = Path("~/ray_bootstrap_config.yaml")  # where `ray up` leaves it on the head

_SECONDS_BETWEEN_LOOKS = 2
_COMPLAINT = re.compile(
    r"Failed to launch \d* ?nodes? (?:of|with) type(?!.* with request id).*"
    r"|Ray installation failed.*|Setup command `.*` failed.*|Unable to SSH to node.*"
    r"|No available node types can fulfill.*"
)
# Such as a machine's id, a request's or a count, which make one complaint look like many.
_PARTICULARS = re.compile(r"[\w-]*\d[\w-]*")
_LONGEST_COMPLAINT = 400  # AWS appends a kilobyte of cipher text to a refusal


def is_running() -> bool:
    """An autoscaler gives nodes a type, but so does KubeRay without one."""
    if not has_typed_nodes():
        return False
    heads = (each for each in ray.nodes() if "node:__internal_head__" in each["Resources"])
    head = next(each["NodeID"] for each in heads if each["Alive"])
    # KubeRay runs its own autoscaler beside the head, and then switches off Ray's.
    command = ray.get(ask_node(head, os.getenv, "KUBERAY_GEN_RAY_START_CMD"))
    return command is None or "--no-monitor" in command


def most_gpus(present: float) -> float:
    """Once the cluster has grown all it can. Infinite if machines of unknown kinds may join."""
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


class Complaints:
    """From its log, which only the head has. Ray's status leaves out the cloud's reason."""

    def __init__(self) -> None:
        self.log = log_folder() / "monitor.log"
        self._read = self.log.stat().st_size if self.log.is_file() else 0
        self._looked, self._known = -math.inf, set[str]()

    def new(self) -> list[str]:
        """Those of a kind that this has not yet given."""
        if time.monotonic() < self._looked + _SECONDS_BETWEEN_LOOKS or not self.log.is_file():
            return []
        self._looked = time.monotonic()
        with self.log.open("rb") as file:
            file.seek(self._read if self._read <= self.log.stat().st_size else 0)  # it is rotated
            lines = file.read().rpartition(b"\n")[0]
            self._read = file.tell()
        found = (x[:_LONGEST_COMPLAINT] for x in _COMPLAINT.findall(lines.decode(errors="replace")))
        kinds = {_PARTICULARS.sub("", each): each for each in found}
        new = [text for kind, text in kinds.items() if kind not in self._known]
        self._known |= kinds.keys()
        return new
