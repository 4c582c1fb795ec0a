"""Has the nodes of a cluster check themselves: before a search, and for `polynas doctor`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from polynas.config.datasets import Task
from polynas.errors import InputError
from search.study.artifacts import probe
from workers import node_checks
from workers.hardware import gpu_objection
from workers.job import code_digest
from workers.node_checks import Finding
from workers.storage import Storage

Nodes = Mapping[str, str]  # addresses by id
Say = Callable[[str], None]


def require_ready(nodes: Nodes, storage: Storage, task: Task, digest: str, say: Say) -> None:
    """Each decodes its copy of the data now, once."""
    with probe(storage) as name:
        _require_no_objection(
            nodes, say, node_checks.first_fault, code_digest(), storage, name, task, digest
        )


def require_working_gpus(nodes: Nodes, say: Say) -> None:
    try:
        _require_no_objection(nodes, say, gpu_objection)
    except InputError as error:
        raise InputError(f"{error} Or use the CPU, with --gpus 0.") from None


def living_nodes() -> list[dict[str, Any]]:
    return [each for each in ray.nodes() if each["Alive"]]


def findings_of(
    node: dict[str, Any], task: Task, digest: str, storage: Storage
) -> Iterator[Finding]:
    """Of every check, as they come."""
    key, count = node["NodeID"], int(node["Resources"].get("GPU", 0))
    with probe(storage) as name:
        software = ask_node(key, node_checks.check_software, code_digest(), node_checks.versions())
        gpus = ask_node(key, node_checks.check_gpus, count)
        data = ask_node(key, node_checks.check_data, task, digest)
        stored = ask_node(key, node_checks.check_storage, storage, name)
        yield from _findings("versions", software)
        yield from (of_gpus := _findings("GPUs", gpus))
        yield from _findings("data", data)
        yield from _findings("artifacts", stored)
    usable = range(count) if count and of_gpus[0].state == "ok" else [None]
    for step in [ask_node(key, node_checks.check_training, gpu) for gpu in usable]:
        yield from _findings("training", step)


def ask_node(node: str, function: Callable[..., Any], *args: Any) -> Any:
    """Ray's reference to the answer. The function reserves no GPU, and so sees them all."""
    # A process that has decoded a data set, or opened a GPU, is not worth keeping.
    remote = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(function)
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return remote.options(scheduling_strategy=there).remote(*args)


def _findings(check: str, pending: Any) -> list[Finding]:
    try:
        found: list[Finding] = ray.get(pending)
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        problem = f"could not run the check: {cause}. Is the same polynas installed there?"
        found = [Finding(check, "fault", problem)]
    return [x._replace(text=f"It {x.text}") if x.state == "fault" else x for x in found]


def _require_no_objection(nodes: Nodes, say: Say, check: Callable[..., Any], *args: Any) -> None:
    pending = {key: ask_node(key, check, *args) for key in nodes}
    for key, address in nodes.items():
        try:
            if objection := ray.get(pending[key]):
                raise InputError(f"node {address} {objection}")
        except RayTaskError as error:
            cause = str(error).splitlines()[-1]
            raise InputError(
                f"node {address} cannot run this version of polynas: {cause}"
            ) from None
        except RayError:
            say(f"Node {address} was lost while it was being checked.")
