"""Real drivers and servers for the tests, and the check that every view of a search agrees."""

import csv
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import optuna
import psutil
import pytest

from search.study.database import Database
from search.study.folder import RunFolder
from search.tracking.client import DEFAULT_URI, connect
from tests.helpers import running, wait_for, write

RUN = [sys.executable, "-m", "search.run", "--space", "space.yaml", "--out", "run"]
PASSWORD = "hunter2-secret"

# One step an epoch. It notes each in `steps`, and stands still while a file `hold` exists.
WATCHED = """
    import os
    import time
    from pathlib import Path

    import torch
    from torch import nn

    HERE = Path(__file__).parent

    class Watched(nn.Linear):
        def forward(self, x):
            if self.training and torch.is_grad_enabled():
                with open(HERE / "steps", "a") as file:
                    print(self.copy, os.getpid(), file=file)
                time.sleep(self.pause)
                while (HERE / "hold").exists():
                    time.sleep(0.1)
            return super().forward(x.flatten(1))

    def build(input_shape, num_classes, copy, pause):
        network = Watched(64, num_classes)
        network.copy, network.pause = copy, pause
        return network
"""


def watched_space(trials, epochs, pause=0.0):
    # A name of its own, since a process that serves several tests imports a module once.
    module = f"watched_{time.time_ns()}"
    write(f"{module}.py", WATCHED)
    return write(
        "space.yaml",
        f"""
        name: watched
        data: digits
        model: {{family: "{module}:build", pause: {pause}, copy: {{min: 1, max: {trials}}}}}
        train: {{epochs: {epochs}, batch_size: 2000}}
        search: {{sampler: grid}}
        """,
    )


def steps():
    """The copy and the process of each epoch that was begun."""
    lines = Path("steps").read_text().splitlines() if Path("steps").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def assert_nothing_lost(trials, epochs, redone=0, ranks=1, **where):
    rows = table()
    assert sorted(int(row["model.copy"]) for row in rows) == list(range(1, trials + 1))
    assert {(row["status"], row["epochs"]) for row in rows} == {("complete", str(epochs))}
    assert trials * epochs <= len(steps()) / ranks <= trials * epochs + redone
    assert_all_views_agree(**where)


def table(folder=Path()):
    return list(csv.DictReader((folder / "run/trials.csv").read_text().splitlines()))


def mlflow_runs(folder=Path(), uri=None):
    client = connect(uri or f"sqlite:///{folder.resolve()}/mlflow.db")
    [experiment] = [each for each in client.search_experiments() if each.name != "Default"]
    runs = [
        x for x in client.search_runs([experiment.experiment_id]) if "published" not in x.data.tags
    ]
    [parent] = [run for run in runs if "trial" not in run.data.tags]
    children = sorted((r for r in runs if r is not parent), key=lambda r: int(r.data.tags["trial"]))
    return client, parent, children


def assert_all_views_agree(folder=Path(), mlflow=None, study_db=None):
    rows, (client, parent, runs) = table(folder), mlflow_runs(folder, mlflow)
    database = Database.of(RunFolder(folder.resolve() / "run"), study_db)
    study = optuna.load_study(study_name=f"{database.prefix}search", storage=database.open())
    assert parent.info.status == "FINISHED"
    for row, run, trial in zip(rows, runs, study.trials, strict=True):
        states = {"complete": ("FINISHED", "COMPLETE"), "stopped": ("KILLED", "PRUNED")}
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert (run.data.tags["status"], run.data.tags["on_front"]) == (
            row["status"],
            row["on_front"],
        )
        if trial.user_attrs["report"].get("paused"):
            states["stopped"] = ("KILLED", "RUNNING")
        assert (run.info.status, trial.state.name) == states.get(row["status"], ("FAILED", "FAIL"))
        curve = client.get_metric_history(run.info.run_id, "train_loss")
        assert sorted(point.step for point in curve) == list(range(1, int(row["epochs"]) + 1))
        if row["status"] == "complete":
            values = [float(row[name]) for name in ("val_accuracy", "params", "flops")]
            assert [
                run.data.metrics[name] for name in ("val_accuracy", "params", "flops")
            ] == values
            assert trial.values == values


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextmanager
def mlflow_server(port, host="127.0.0.1"):
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", host]
    command += ["--port", str(port), "--backend-store-uri", "sqlite:///served.db"]
    with running(command, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}):
        health = f"http://{host}:{port}/health"
        wait_for(lambda: answers(host, port) and urllib.request.urlopen(health).status == 200)
        yield


@contextmanager
def postgresql(host="127.0.0.1"):
    """Yield the URL of a new server."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, installed), os.defpath]))
    if initdb is None:
        pytest.skip("needs PostgreSQL's server")
    user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)
        options, port = {"user": user, "cwd": folder}, free_port()
        write(Path(folder, "password"), PASSWORD)
        create = [initdb, "data", "--no-sync", "-U", "polynas", "-A", "md5", "--pwfile=password"]
        subprocess.run(create, check=True, capture_output=True, **options)
        Path(folder, "data/pg_hba.conf").write_text("host all all all md5\n")
        serve = [Path(initdb).with_name("postgres"), "-D", "data", "-k", folder, "-h", host]
        with running([*serve, "-p", str(port)], **options) as server:
            wait_for(lambda: "ready to accept" in server.output())
            yield f"postgresql://polynas:{PASSWORD}@{host}:{port}/postgres"


S3_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": PASSWORD,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def s3_server(host="127.0.0.1"):
    """Yield a client of a new server, which has a bucket `bucket` and is now the default."""
    import boto3

    port = free_port()
    endpoint = f"http://{host}:{port}"
    with (
        running([sys.executable, "-m", "moto.server", "-H", host, "-p", str(port)]),
        patch.dict(os.environ, S3_CREDENTIALS | {"AWS_ENDPOINT_URL": endpoint}),
    ):
        wait_for(lambda: answers(host, port))
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="bucket")
        yield client


def mlflow_epochs():
    """How many epochs of all trials MLflow has so far."""
    client = connect(DEFAULT_URI)
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return sum(int(run.data.tags.get("epochs", 0)) for run in runs)
