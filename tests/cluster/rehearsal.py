"""Brings up cluster/on-prem.yaml on two pretend machines, searches there, and loses the worker.

    sudo .venv/bin/python -m tests.cluster.rehearsal

Each machine is a set of network, mount and PID namespaces with an SSH server, and nothing has a
route out. It needs root, Debian's openssh-server, rsync and postgresql, and a few minutes.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from tests.cluster.hosts import HERE, isolated, machine, make_network, sh
from tests.helpers import ROOT, running, wait_for
from tests.search import harness
from tests.search.harness import PASSWORD, S3_CREDENTIALS, answers, steps

HEAD, WORKER = "10.77.0.2", "10.77.0.3"
TRIALS, EPOCHS = 3, 20


def prepare_home(home, wheels, key):
    """With an environment that borrows every package from this one, so setup needs no network."""
    environment = home / "polynas-env"
    venv.create(environment)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "zz-borrowed.pth").write_text(sysconfig.get_path("purelib"))
    _, launcher = Path(sys.executable).with_name("ray").read_text().split("\n", 1)
    (environment / "bin/ray").write_text(f"#!{Path.home()}/polynas-env/bin/python\n{launcher}")
    (environment / "bin/ray").chmod(0o755)
    (home / ".ssh").mkdir(mode=0o700)
    shutil.copy(f"{key}.pub", home / ".ssh/authorized_keys")
    settings = S3_CREDENTIALS | {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheels,
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}',
        "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": 2**28,
    }
    exports = (f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items())
    (home / ".bashrc").write_text("".join(exports))
    home.chmod(0o700)


@contextmanager
def ssh_machine(name, address, home, host_key):
    boot = f"""
        mount --bind {home} {Path.home()}
        mkdir /run/sshd
        /usr/sbin/sshd -D -f /dev/null -h {host_key} -o UsePAM=yes -o StrictModes=no"""
    with machine(name, address, boot) as first:
        wait_for(lambda: answers(address, 22), 30)
        yield first


def rehearse(scratch):
    make_network()
    sh(f"""
        mount -t tmpfs none /tmp
        # SSH finds a home by this file. Each machine mounts its own over the same path.
        awk -F: -v OFS=: '$1 == "root" {{ $6 = "{scratch}/laptop" }} 1' /etc/passwd > passwd
        mount --bind passwd /etc/passwd
        mkdir -p laptop/.ssh head worker shared
        ssh-keygen -qt ed25519 -N '' -f laptop/.ssh/id_ed25519
        ssh-keygen -qt ed25519 -N '' -f host-key
    """)
    config = (ROOT / "cluster/on-prem.yaml").read_text()
    for blank, value in {"HEAD_ADDRESS": HEAD, "WORKER_ADDRESS": WORKER, "USER": "root"}.items():
        config = config.replace(blank, value)
    Path("on-prem.yaml").write_text(config)
    os.environ["HOME"] = str(scratch / "laptop")
    ray = [str(Path(sys.executable).with_name("ray"))]

    with ExitStack() as stack:
        machines = {}
        for name, address in (("head", HEAD), ("worker", WORKER)):
            prepare_home(scratch / name, scratch / "wheels", scratch / "laptop/.ssh/id_ed25519")
            started = ssh_machine(name, address, scratch / name, scratch / "host-key")
            machines[name] = stack.enter_context(started)
        subprocess.run([*ray, "up", "-y", scratch / "on-prem.yaml"], cwd=ROOT, check=True)

        # The space's builder has to be on every machine, so this one folder is common to them.
        stack.enter_context(chdir("shared"))
        database = stack.enter_context(harness.postgresql(HERE))
        s3 = stack.enter_context(harness.s3_server(HERE))
        stack.enter_context(harness.mlflow_server(5000, HERE))
        mlflow = f"http://{HERE}:5000"
        harness.watched_space(TRIALS, EPOCHS, pause=1)
        Path("hold").touch()  # until both machines have a trial
        words = [
            *("env", f"AWS_ENDPOINT_URL={os.environ['AWS_ENDPOINT_URL']}"),
            *("python", "-m", "search.run", "--space", "space.yaml", "--out", "run"),
            *("--study-db", database, "--mlflow", mlflow, "--artifacts", "s3://bucket/searches"),
        ]
        command = f"cd {Path.cwd()} && {shlex.join(words)}"
        with running([*ray, "exec", scratch / "on-prem.yaml", command], cwd=ROOT) as search:
            try:
                wait_for(lambda: len(dict(steps())) == 2 or search.poll() is not None, 900)
                assert "Workers: 2 CPU cores" in search.output()
                Path("hold").unlink()
                wait_for(lambda: len(steps()) > EPOCHS)
                machines["worker"].kill()
                assert search.wait(900) == 0
            finally:
                print(search.output()[-6000:].replace(PASSWORD, "***"))
            assert "lost its worker" in search.output()
        harness.assert_nothing_lost(TRIALS, EPOCHS, redone=1, mlflow=mlflow, study_db=database)
        assert s3.list_objects_v2(Bucket="bucket")["KeyCount"]
        logs = Path(f"/proc/{machines['head'].pid}/root/tmp/ray").glob("session_2*/logs/**/*")
        files = [each for each in (*logs, *Path("run").rglob("*")) if each.is_file()]
        assert not [each for each in files if PASSWORD.encode() in each.read_bytes()]
    print("The search spread over both machines, and lost nothing with the worker.")


def main():
    if len(sys.argv) > 1:
        os.chdir(sys.argv[1])
        return rehearse(Path.cwd())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        wanted = ["--quiet", "--dest", f"{scratch}/wheels", "hatchling", "editables"]
        subprocess.run([sys.executable, "-m", "pip", "download", *wanted], check=True)
        sys.exit(isolated("tests.cluster.rehearsal", scratch).returncode)


if __name__ == "__main__":
    main()
