import os
import shutil
import subprocess
import sys

import pytest

from polynas.cores import share_the_machine, usable_cores

AFTER_A_COMMAND = """
import atexit, sys
from polynas_cli import main
from polynas.cores import usable_cores
atexit.register(lambda: print(usable_cores(), sys.modules["torch"].get_num_threads()))
main()
"""


@pytest.mark.skipif(not shutil.which("taskset"), reason="needs taskset")
def test_a_command_keeps_to_the_cores_that_it_is_given_and_its_threads_barely_spin():
    settings = {k: v for k, v in os.environ.items() if "OMP_" not in k}
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), sys.executable]
    done = subprocess.run(
        [*pinned, "-c", AFTER_A_COMMAND, "describe", "polynas-tiny"],
        env=settings | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.splitlines()[-1] == "1 1"
    assert "GOMP_SPINCOUNT = '1000'" in done.stderr


def test_the_users_own_settings_stay(monkeypatch):
    own = {"OMP_WAIT_POLICY": "active", "OMP_NUM_THREADS": "7"}
    monkeypatch.setattr(os, "environ", dict(own))
    monkeypatch.setattr(os, "cpu_count", lambda: 4096)
    share_the_machine()
    assert os.environ == own


def test_a_slurm_job_that_is_not_bound_to_its_cores_still_keeps_to_their_number(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "6")
    assert usable_cores() == 6
