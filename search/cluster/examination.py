"""Has each node of a cluster make the checks of `polynas doctor`."""

from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from polynas.config.datasets import Task
from search.cluster.preflight import ask_node
from search.study.artifacts import probe
from workers import checkup
from workers.checkup import Finding
from workers.job import code_digest
from workers.storage import Storage


def examine_nodes(
    task: Task, digest: str, storage: Storage
) -> Iterator[tuple[str, Iterator[Finding]]]:
    """Each node's address, with its findings as they come."""
    for node in (each for each in ray.nodes() if each["Alive"]):
        yield node["NodeManagerAddress"], _node_findings(node, task, digest, storage)


def _node_findings(
    node: dict[str, Any], task: Task, digest: str, storage: Storage
) -> Iterator[Finding]:
    key, count = node["NodeID"], int(node["Resources"].get("GPU", 0))
    with probe(storage) as name:
        software = ask_node(key, checkup.check_software, code_digest(), checkup.versions())
        gpus = ask_node(key, checkup.check_gpus, count)
        data = ask_node(key, checkup.check_data, task, digest)
        stored = ask_node(key, checkup.check_storage, storage, name)
        yield from _answer("versions", software)
        yield from (of_gpus := _answer("GPUs", gpus))
        yield from _answer("data", data)
        yield from _answer("artifacts", stored)
    usable = range(count) if count and of_gpus[0].state == "ok" else [None]
    for step in [ask_node(key, checkup.check_training, gpu) for gpu in usable]:
        yield from _answer("training", step)


def _answer(check: str, pending: Any) -> list[Finding]:
    try:
        return list(ray.get(pending))
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        cure = "Is the same polynas installed there?"
        return [Finding(check, "fault", f"The check could not run: {cause}. {cure}")]
