"""How much of the machine this process may use."""

import os

# OpenMP's own is 300,000. A thread that spins so long takes the core from the one it waits for.
_SPINS_BEFORE_SLEEPING = "1000"


def usable_cores() -> int:
    """Fewer than the machine has, under `taskset` or a scheduler such as Slurm."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    # Not every site binds a job to its cores.
    return min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE") or cores))


def share_the_machine() -> None:
    """Call it before torch or numpy is imported. The user's own settings stay."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS_BEFORE_SLEEPING)
    if usable_cores() != os.cpu_count():
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
