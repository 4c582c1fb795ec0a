"""The driver is killed, interrupted or starved, as a process of its own."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.helpers import running, wait_for
from tests.search.harness import RUN, assert_nothing_lost, is_alive, steps, watched_space

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("POLYNAS_TEST_KILLS", 3))


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0}')


def wait_for_a_step(driver):
    before = len(steps())
    wait_for(lambda: len(steps()) > before or driver.poll() is not None)
    assert driver.poll() is None, driver.output()


def test_a_soak_of_kills_at_random_moments_loses_nothing_with_promotion_on():
    # The copies train alike, so each has an even chance of the front, and all are promoted.
    trials, epochs, rng = 4 * KILLS, 4, random.Random(0)
    space = watched_space(trials, epochs, pause=0.3)
    space.write_text(
        space.read_text().replace("grid", f"grid, min_epochs: 1, max_paused: {trials}")
    )
    start_up, children = 0, []
    for kill in range(KILLS):
        with running(RUN) as driver:
            began = time.monotonic()
            if kill % 3 == 1:
                Path("hold").touch()  # or a quick start might finish the search
                time.sleep(rng.uniform(0.2, 1) * start_up)
            else:
                wait_for_a_step(driver)
                start_up = time.monotonic() - began
                time.sleep(rng.uniform(0, 2.5))
            children += psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
            assert driver.wait() == -signal.SIGKILL, driver.output()
        Path("hold").unlink(missing_ok=True)
    subprocess.run(RUN, check=True, timeout=900, capture_output=True)
    assert_nothing_lost(trials, epochs, redone=2 * KILLS)
    assert not list(Path("run/checkpoints").iterdir())
    # Ray's agents spend a minute trying to report the death, and then end too.
    wait_for(lambda: not any(map(is_alive, children)), 300)


def test_ctrl_c_and_sigterm_end_a_search_in_mid_epoch_and_leave_no_process():
    watched_space(trials=2, epochs=2)
    Path("hold").touch()
    # A terminal signals the whole group, `kill` the one process, and Slurm each of them.
    for how in ("each", "group", "one"):
        with running(RUN, start_new_session=True) as driver:
            wait_for_a_step(driver)
            children = psutil.Process(driver.pid).children(recursive=True)
            if how == "each":
                for child in children:
                    with suppress(psutil.NoSuchProcess):
                        child.terminate()
                time.sleep(3)  # by when the driver waits for an answer that will never come
            os.killpg(driver.pid, signal.SIGINT) if how == "group" else driver.terminate()
            assert driver.wait(60) == 130, driver.output()
            assert "The same command continues" in driver.output()
            assert "Traceback" not in driver.output()
        wait_for(lambda children=children: not any(map(is_alive, children)), 30)
    Path("hold").unlink()
    subprocess.run(RUN, check=True, timeout=400, capture_output=True)
    assert_nothing_lost(2, 2, redone=6)


class SmallDisk:
    """A folder `disk` of 32 MiB, which only commands that begin with `entering` see."""

    def __init__(self, holder):
        here = Path.cwd()
        self.entering = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        self.entering.append(f"--wdns={here}")
        self.path = Path(f"/proc/{holder.pid}/root{here}/disk")

    def fill(self):
        with (self.path / "ballast").open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(4096))

    def empty(self):
        (self.path / "ballast").unlink()


@pytest.fixture
def disk():
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=32m none disk && echo mounted && exec sleep 3600"
    with running(["unshare", "--map-root-user", "--mount", "sh", "-c", mount]) as holder:
        wait_for(lambda: holder.output())
        if "mounted" not in holder.output():
            pytest.skip("needs a mount namespace")
        yield SmallDisk(holder)


def test_workers_wait_for_room_and_then_go_on(disk):
    watched_space(trials=2, epochs=6, pause=0.3)
    with running([*disk.entering, *RUN, "--artifacts", "disk"]) as driver:
        wait_for_a_step(driver)
        wait_for(lambda: disk.fill() or "No space left" in driver.output())
        disk.empty()
        assert driver.wait(200) == 0, driver.output()
        assert "The storage works again" in driver.output()
    assert_nothing_lost(2, 6)


def test_a_full_run_folder_is_a_clear_message_and_the_search_continues_later(disk):
    watched_space(trials=3, epochs=6, pause=0.3)
    command = [*disk.entering, *RUN[:-1], "disk/run", "--artifacts", "artifacts"]
    with running(command) as driver:
        wait_for_a_step(driver)
        wait_for(lambda: disk.fill() or driver.poll() is not None)
        assert driver.returncode == 1, driver.output()
        last_line = driver.output().splitlines()[-1]
        assert "disk is full" in last_line and "the same command continues" in last_line
        assert "Traceback" not in driver.output()
    disk.empty()
    subprocess.run(command, check=True, timeout=400, capture_output=True)
    subprocess.run(["cp", "-r", disk.path / "run", "run"], check=True)
    assert_nothing_lost(3, 6, redone=2)
