"""Pretend machines: sets of namespaces on one bridge, with no route out. They need root."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager

import psutil

from tests.helpers import ROOT, running, wait_for

HERE = "10.77.0.1"

_ISOLATED = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]


def sh(script, **options):
    return subprocess.run(["bash", "-ec", script], check=True, text=True, **options)


def isolated(module, *arguments, **options):
    """Run a module of the tests in namespaces of its own. All that it starts ends with it."""
    command = [*_ISOLATED, "--kill-child", sys.executable, "-m", module, *arguments]
    environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, env=environment, **options)


def make_network():
    """Only inside `isolated`."""
    sh(f"""
        ip link set lo up
        ip link add name switch type bridge
        ip address add {HERE}/24 dev switch
        ip link set switch up
    """)


@contextmanager
def machine(name, address, boot):
    """Yield its first process, which runs the script `boot`. Killing that kills the machine."""
    script = f"""
        hostname {name}
        for private in /dev/shm /run; do mount -t tmpfs none $private; done
        mount --mkdir --rbind /tmp /run/tmp
        mount -t tmpfs none /tmp
        for code in {shlex.join([str(ROOT), sys.prefix])}; do  # which may have been in /tmp
            [ -e "$code" ] || mount --mkdir --rbind "/run$code" "$code"
        done
        until ip link set {name}-in up 2>/dev/null; do sleep 0.1; done
        ip link set lo up
        ip address add {address}/24 dev {name}-in
        ip route add default via {HERE}  # Ray finds its address by routing; nothing is forwarded
        {boot} &
        wait
    """
    with running([*_ISOLATED, "bash", "-ec", script]) as process:
        wait_for(psutil.Process(process.pid).children)
        [first] = psutil.Process(process.pid).children()
        sh(f"""
            ip link add name {name}-out type veth peer name {name}-in netns {first.pid}
            ip link set {name}-out master switch up
        """)
        yield first
