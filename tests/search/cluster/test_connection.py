"""Starting a private cluster."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.helpers import POLYNAS, write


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
