"""Every use of Ray's private names. Tune is slow to import, so its own have another file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from ray._private import node, ray_constants, utils
from ray._private.worker import global_worker

from polynas.output.text import without_password


def started_address() -> str | None:
    """Only `ray start` leaves this note, so another search's private cluster is not seen."""
    return utils.read_ray_address() or None


def core_quota() -> int:
    return int(utils.get_num_cpus())


def has_typed_nodes() -> bool:
    nodes = global_worker.gcs_client.get_all_node_info()  # type: ignore[attr-defined]
    return any(each.node_type_name for each in nodes.values())


def log_folder() -> Path:
    assert global_worker.node is not None
    return Path(global_worker.node.get_logs_dir_path())


@contextmanager
def discreet_connecting() -> Iterator[None]:
    with (
        # Ray's own handler would exit without a word.
        patch.object(utils, "set_sigterm_handler"),
        # Ray records the command line, in its logs and on its dashboard.
        patch.object(
            utils, "get_entrypoint_name", return_value=without_password(utils.get_entrypoint_name())
        ),
    ):
        yield


@contextmanager
def on_loopback_only() -> Iterator[None]:
    # Even when switched off, the dashboard's process starts and asks the cloud providers'
    # metadata addresses where it is. No flag stops that, and a search does not need it.
    with (
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        yield
