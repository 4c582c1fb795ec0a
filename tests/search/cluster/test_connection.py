"""Finding a cluster, or starting a private one."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from polynas.errors import InputError
from search.cluster import ray_internals
from search.cluster.connection import Cluster
from tests.helpers import POLYNAS, write
from tests.search.harness import free_port


@pytest.mark.slow
def test_a_ray_that_starts_too_slowly_gets_one_message():
    write(
        "slow/sitecustomize.py",
        """
        import sys, time
        if any(word.endswith("agent.py") for word in sys.orig_argv):
            time.sleep(40)
        """,
    )
    done = subprocess.run(
        [POLYNAS, "run", "--space", "spaces/quickstart.yaml", "--trials", "1"],
        env=os.environ | {"PYTHONPATH": str(Path("slow").resolve())},
        capture_output=True,
        text=True,
    )
    said = " ".join(done.stderr.split())
    assert done.returncode == 1
    assert "a private Ray cluster did not start" in said and "Traceback" not in said


def test_a_dashboard_in_ray_address_is_left_to_ray_job(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    monkeypatch.setattr(ray_internals, "started_address", lambda: None)
    assert Cluster.find(None, None).address is None
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"127.0.0.1:{head.getsockname()[1]}"
        monkeypatch.setattr(ray_internals, "started_address", lambda: address)
        assert Cluster.find(None, None).address == address
    with pytest.raises(InputError, match="is a dashboard"):
        Cluster.find("http://127.0.0.1:8265", None)


def test_a_wrong_address_is_named_as_it_was_given(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match=f"^RAY_ADDRESS={address}: no Ray cluster answers"):
        Cluster.find(None, None)
    with pytest.raises(InputError, match=f"^--address {address}: no Ray cluster answers"):
        Cluster.find(address, None)
