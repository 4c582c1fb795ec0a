"""Checks each node of a cluster before it trains: its GPUs, its code, its storage and its data."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from polynas.config.datasets import Task
from polynas.errors import InputError
from search.study.artifacts import probe
from workers.hardware import gpu_objection
from workers.inspection import objection_of_this_node
from workers.job import code_digest
from workers.storage import Storage

Nodes = Mapping[str, str]  # addresses by id
Say = Callable[[str], None]


def check_nodes(nodes: Nodes, storage: Storage, task: Task, digest: str, say: Say) -> None:
    """Each decodes its copy of the data now, once."""
    with probe(storage) as name:
        given = (code_digest(), storage, name, task, digest)
        _require_no_objection(_ask_all(nodes, objection_of_this_node, *given), say)


def check_gpus(nodes: Nodes, say: Say) -> None:
    _require_no_objection(_ask_all(nodes, gpu_objection), say, " Or use the CPU, with --gpus 0.")


def ask_node(node: str, function: Callable[..., Any], *args: Any) -> Any:
    """Ray's reference to the answer. The function reserves no GPU, and so sees them all."""
    # A process that has decoded a data set, or opened a GPU, is not worth keeping.
    remote = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(function)
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return remote.options(scheduling_strategy=there).remote(*args)


def _ask_all(nodes: Nodes, function: Callable[..., Any], *args: Any) -> Iterator[tuple[str, Any]]:
    """Each node's address, with its answer or Ray's error."""
    pending = [ask_node(each, function, *args) for each in nodes]
    for address, answer in zip(nodes.values(), pending, strict=True):
        try:
            yield address, ray.get(answer)
        except RayError as error:
            yield address, error


def _require_no_objection(answers: Iterator[tuple[str, Any]], say: Say, way_out: str = "") -> None:
    for address, answer in answers:
        if isinstance(answer, RayTaskError):
            cause = str(answer).splitlines()[-1]
            raise InputError(f"node {address} cannot run this version of polynas: {cause}")
        if isinstance(answer, RayError):
            say(f"Node {address} was lost while it was being checked.")
        elif answer is not None:
            raise InputError(f"node {address} {answer}{way_out}")
