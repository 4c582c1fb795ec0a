"""cluster/slurm.sh on a real Slurm, whose two nodes are pretend machines."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.hosts import HERE, isolated, machine, make_network, sh
from tests.helpers import POLYNAS, ROOT, running, wait_for, write
from tests.search import harness
from tests.search.harness import steps

SCRIPT = ROOT / "cluster/slurm.sh"
NODES = {"first": "10.77.0.2", "second": "10.77.0.3"}
TRIALS, EPOCHS = 2, 6
# It binds no job to its cores, so the script has to count them itself.
CONFIG = """
    ClusterName=test
    SlurmctldHost=login({here})
    AuthInfo=socket={folder}/munge,cred_expire=5
    StateSaveLocation={folder}/state
    SlurmdSpoolDir=/run/slurmd
    SlurmctldPidFile={folder}/slurmctld.pid
    SlurmdParameters=config_overrides
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SchedulerParameters=sched_interval=1,batch_sched_delay=1
    NodeName={names} NodeAddr={addresses} CPUs=4
    PartitionName=all Nodes=ALL Default=YES
"""


@pytest.mark.slow
def test_a_search_spreads_over_a_job_and_outlives_its_time_limit_and_a_requeue():
    if os.getuid() != 0 or not shutil.which("slurmd", path="/usr/sbin"):
        pytest.skip("needs root, and Debian's slurmctld and slurmd")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # each node has a /tmp of its own
        assert isolated("tests.cluster.test_slurm", folder, cwd=folder).returncode == 0


def test_outside_a_job_it_says_how_to_submit_it():
    done = subprocess.run([SCRIPT, "run"], env={"PATH": os.defpath}, capture_output=True, text=True)
    assert (done.returncode, "sbatch cluster/slurm.sh" in done.stderr) == (2, True)


def start_slurm(stack, folder):
    make_network()
    names, addresses = ",".join(NODES), ",".join(NODES.values())
    write("slurm.conf", CONFIG.format(here=HERE, folder=folder, names=names, addresses=addresses))
    os.environ.update(
        SLURM_CONF=f"{folder}/slurm.conf",
        HOME=str(folder),
        PATH=f"{POLYNAS.parent}:{os.environ['PATH']}",
        POLYNAS_KERNELS="0",  # the network has no use for them
        RAY_worker_niceness="0",
    )
    sh("hostname login; mkdir state; mungekey --keyfile key")
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    stack.enter_context(running(["munged", "-F", "--force", f"--socket={folder}/munge", *files]))
    wait_for(Path("munge").exists)
    stack.enter_context(running(["slurmctld", "-D"]))
    hosts = [stack.enter_context(machine(*each, "slurmd -D")) for each in NODES.items()]
    wait_for(lambda: ask("sinfo -h -o '%D %T' || true") == "2 idle", 60)
    return hosts


def ask(command):
    time.sleep(0.5)  # or asking again and again would take a core
    return sh(command, stdout=subprocess.PIPE).stdout.strip()


def log():
    return Path("log").read_text() if Path("log").exists() else ""


def submit(nodes, trials):
    command = f"{SCRIPT} run --space space.yaml --out run --trials {trials}"
    return ask(f"sbatch --parsable --nodes {nodes} --cpus-per-task 1 --time 30 -o log {command}")


def state_of(job):
    return re.search(r"JobState=(\w+)", ask(f"scontrol show job {job}"))[1]


def wait_until_it_trains(job, count):
    """Until that many epochs have begun. The last of them then stand still."""
    wait_for(lambda: len(steps()) >= count or state_of(job) in ("FAILED", "COMPLETED"), 400)
    assert state_of(job) == "RUNNING"
    Path("hold").touch()


def wait_until_it_ends(job):
    wait_for(lambda: state_of(job) in ("FAILED", "COMPLETED"), 400)
    assert state_of(job) == "COMPLETED"


def temporary_folders(hosts):
    return {x for host in hosts for x in Path(f"/proc/{host.pid}/root/tmp").glob("polynas-*")}


def search(hosts):
    harness.watched_space(TRIALS + 1, EPOCHS, pause=1)
    Path("hold").touch()
    job = submit(nodes=2, trials=TRIALS)
    wait_until_it_trains(job, 2)
    assert "Workers: 2 CPU cores" in log()
    Path("hold").unlink()
    wait_until_it_trains(job, 5)

    sh(f"scontrol update job {job} TimeLimit=2")
    wait_for(lambda: "time is up" in log())
    wait_for(lambda: state_of(job) != "RUNNING")
    sh(f"scontrol update job {job} TimeLimit=30")
    Path("hold").unlink()
    wait_until_it_trains(job, len(steps()) + 3)

    sh(f"scontrol requeue {job}")  # as when another job preempts it
    wait_for(lambda: state_of(job) == "PENDING")
    left_by_the_kill = temporary_folders(hosts)
    Path("hold").unlink()
    wait_until_it_ends(job)
    assert log().count("Workers: 2 CPU cores") == 3
    harness.assert_nothing_lost(TRIALS, EPOCHS, redone=2 * TRIALS)

    wait_until_it_ends(submit(nodes=1, trials=TRIALS + 1))
    assert "private Ray cluster" in log() and "Workers: 1 CPU core" in log()
    harness.assert_nothing_lost(TRIALS + 1, EPOCHS, redone=2 * TRIALS)
    assert "Traceback" not in log()
    for host in hosts:
        assert [each.name() for each in host.children(recursive=True)] == ["slurmd"]
    assert temporary_folders(hosts) == left_by_the_kill


if __name__ == "__main__":
    with ExitStack() as stack:
        stack.callback(lambda: print(log()))
        search(start_slurm(stack, Path(sys.argv[1])))
