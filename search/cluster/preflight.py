"""Checks each node of a cluster before it trains: its code, its storage and its data."""

from collections.abc import Callable, Mapping

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from polynas.config.datasets import Task
from polynas.errors import InputError
from search.study.artifacts import probe
from workers.inspection import objection_of_this_node
from workers.job import code_digest
from workers.storage import Storage


def check_nodes(
    nodes: Mapping[str, str], storage: Storage, task: Task, digest: str, say: Callable[[str], None]
) -> None:
    """`nodes` are addresses by id. Each decodes its copy of the data now, once."""
    with probe(storage) as name:
        # A process that has decoded a data set is not worth keeping.
        inspect = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(objection_of_this_node)
        pending = {
            inspect.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(
                code_digest(), storage, name, task, digest
            ): address
            for node, address in nodes.items()
        }
        for answer, address in pending.items():
            try:
                objection = ray.get(answer)
            except ray.exceptions.RayTaskError as error:
                objection = f"cannot run this version of polynas: {str(error).splitlines()[-1]}"
            except ray.exceptions.RayError:
                say(f"Node {address} was lost while it was being checked.")
                continue
            if objection is not None:
                raise InputError(f"node {address} {objection}")
