"""A real head with its autoscaler and its job server, started as cluster/config.yaml starts one."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from search.study.artifacts import probe, storage_at
from tests.cluster.aws import local_aws
from tests.helpers import ROOT, running, wait_for, write
from tests.search.harness import RUN, free_port, table, watched_space
from workers import storage

pytestmark = pytest.mark.slow

CONFIG = ROOT / "cluster/config.yaml"
# `ray up`, but for what it would do over SSH. Only the files that it sends are copied.
RAY_UP = """
    import functools, shutil, sys
    from pathlib import Path
    from ray.autoscaler._private import command_runner, commands

    def send(self, source, target, options=None):
        if "ray_bootstrap" in target and Path(source) != Path(target).expanduser():
            shutil.copy(source, Path(target).expanduser())

    command_runner.SSHCommandRunner.run = lambda *args, **options: b""
    command_runner.SSHCommandRunner.run_rsync_up = send
    commands.create_or_update_cluster(
        sys.argv[1], None, None, False, False, yes=True, no_config_cache=True
    )
"""
# A worker that answers, and then fails its setup.
SSH = """
    #!/bin/sh
    case "$*" in *setup.sh*) exit 2;; esac
"""


@pytest.fixture
def home(monkeypatch):
    """Ray's dashboard asks the clouds' metadata addresses where it is, and nothing stops that."""
    if {name for _, name in socket.if_nameindex()} - {"lo", "sit0", "tunl0"}:
        pytest.skip("needs loopback as the only network, as in .ci/run")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        for name in ("ssh", "rsync"):
            write(Path(folder, "bin", name), SSH).chmod(0o755)
        for mount in YAML(typ="safe").load(CONFIG)["file_mounts"]:
            Path(folder, mount.removeprefix("~/")).mkdir(parents=True)
        monkeypatch.setenv("PATH", f"{folder}/bin:{Path(sys.executable).parent}:{os.defpath}")
        for name in ("HOME", "RAY_TMPDIR"):
            monkeypatch.setenv(name, folder)
        monkeypatch.delenv("RAY_ADDRESS")
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", str(2**27))
        yield Path(folder)


@contextmanager
def head(command, environment):
    with running(["bash", "-c", f"{command} --block"], env=os.environ | environment) as process:
        wait_for(lambda: "Ray runtime started" in process.output() or process.poll() is not None)
        assert process.poll() is None, process.output()
        yield


def test_the_autoscaler_gets_gpu_workers_within_its_policy_and_says_when_it_cannot(home):
    with local_aws() as aws:
        aws.deploy_roles()
        up = [sys.executable, write("up.py", RAY_UP).resolve(), CONFIG]
        subprocess.run(up, env=os.environ | aws.environment("owner"), cwd=ROOT, check=True)
        [machine] = aws.machines("m6i.xlarge")
        assert machine["IamInstanceProfile"]["Arn"].endswith("/polynas-head")

        config = json.loads((home / "ray_bootstrap_config.yaml").read_text())
        from_ray_up = {
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": machine["InstanceId"],
            "RAY_NODE_TYPE_NAME": "head",
            "RAY_OVERRIDE_RESOURCES": '{"CPU": 0}',
        }
        hurried = {"AUTOSCALER_UPDATE_INTERVAL_S": "1", "BOTO_CREATE_MAX_RETRIES": "1"}
        hurried |= {"RAY_AUTOSCALER_RECONCILE_RAY_INSTALL_TIMEOUT_S": "20"}
        environment = aws.environment("polynas-head") | from_ray_up | hurried
        aws.has_quota = False
        watched_space(1, 1)
        with (
            head(config["head_start_ray_commands"][-1], environment),
            running([*RUN, "--gpus", "8"]) as search,
        ):

            def says(words):
                assert search.poll() is None, search.output()
                return words in search.output()

            wait_for(lambda: says("VcpuLimitExceeded"))
            assert says("0 of 8 GPUs; waiting for more nodes")
            aws.has_quota = True
            wait_for(lambda: len(aws.machines("g5.12xlarge")) >= 2)
            wait_for(lambda: says("Ray installation failed"))
            wait_for(lambda: "ec2:TerminateInstances" in aws.calls)
            assert search.output().count("VcpuLimitExceeded") == 1
    assert aws.refused == set()
    assert {"ec2:RunInstances", "ssm:GetParameters"} <= aws.calls.keys()
    assert aws.calls["iam:PassRole"].endswith("/polynas-worker")


@pytest.mark.parametrize("role", ["polynas-head", "polynas-worker"])
def test_each_role_can_keep_artifacts_in_the_bucket_and_in_no_other(role, monkeypatch):
    with local_aws() as aws:
        aws.deploy_roles(bucket="ours")
        for name, value in aws.environment(role).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(storage, "_s3_client", storage._s3_client.__wrapped__)
        for name in ("ours", "theirs"):
            where = {"LocationConstraint": "us-west-2"}
            aws.client("s3").create_bucket(Bucket=name, CreateBucketConfiguration=where)
        with probe(ours := storage_at("s3://ours/searches", "id")) as name:
            assert ours.download(name, Path("copy"))
        assert (len(aws.calls), aws.refused) == (4, set())
        with pytest.raises(OSError), probe(storage_at("s3://theirs", "id")):
            pass


def test_a_search_runs_as_a_ray_job(home):
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    watched_space(2, 1)
    start = "ray start --head --dashboard-host=127.0.0.1 --disable-usage-stats --num-cpus=1"
    start += f" --dashboard-agent-listen-port={free_port()}"  # the usual one may be taken
    patient = {  # beside other tests, the dashboard starts slowly
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
        "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    }
    with head(start, patient):  # a job runs in the folder where the head was started
        submit = ["ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--"]
        wait_for(lambda: subprocess.run([*submit, "true"]).returncode == 0)  # its agent is later
        done = subprocess.run([*submit, *RUN], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Joining the Ray cluster" in done.stdout
        assert [row["status"] for row in table()] == ["complete"] * 2


@pytest.mark.parametrize("autoscales", [False, True])
def test_under_kuberay_a_search_waits_for_gpus_only_if_they_can_come(home, autoscales):
    """The head has the variables and the flag that KubeRay would give it."""
    subprocess.run(["ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    start = "ray start --head --include-dashboard=false --disable-usage-stats --num-cpus=0"
    start += f" --dashboard-agent-listen-port={free_port()}" + " --no-monitor" * autoscales
    of_the_pod = {
        "KUBERAY_GEN_RAY_START_CMD": start,
        "RAY_USAGE_STATS_KUBERAY_IN_USE": "1",
        "RAY_CLOUD_INSTANCE_ID": "polynas-head",
        "RAY_NODE_TYPE_NAME": "headgroup",
    }
    watched_space(1, 1)
    with head(start, of_the_pod), running([*RUN, "--gpus", "8"]) as search:
        wait_for(lambda: "waiting for more nodes" in search.output() or search.poll() is not None)
        assert search.poll() == (None if autoscales else 2), search.output()
        assert ("0 of 8 GPUs" if autoscales else "has 0 GPUs") in search.output()
