"""Whole searches, with the real Ray, Optuna, DeepSpeed and MLflow."""

import csv
import ipaddress
import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

import polynas
import search
from tests.helpers import write
from tests.search.browser import chromium, console_errors, texts
from tests.search.harness import RUN, assert_all_views_agree, mlflow_runs, table

pytestmark = pytest.mark.slow

SPACE = """
    name: small
    data: digits
    model:
      blocks: 1
      widths: [{min: 4, max: 16, step: 4}, 8]
      decomposition: {values: [ncp, ccp, pdc]}
      init: torch
    train: {epochs: 3, schedule: onecycle, lr: {min: 0.05, max: 0.2}}
    constraints: {params: {max: 6k}}
    baselines: [{name: thin, base: rpolynet18, model: {widths: [4, 8], blocks: 1}}]
    search: {trials: 4, early_stopping: false}
"""


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A search on DeepSpeed, with its network calls recorded where strace is installed."""
    pytest.importorskip("deepspeed")
    folder = tmp_path_factory.mktemp("searched")
    write(folder / "space.yaml", SPACE)
    write(folder / "workers.py", "raise SystemExit('a file of the user hid our package')")
    watch = ["strace", "-fqq", "--seccomp-bpf", "-o", "calls", "-e", "connect,bind,sendto,sendmmsg"]
    command = [*(watch if shutil.which("strace") else []), *RUN, "--set", "train.engine=deepspeed"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_a_search_trains_baselines_first_and_within_its_constraints(searched):
    rows = table(searched[0])
    assert [(row["baseline"], row["status"]) for row in rows] == [("thin", "complete")] + [
        ("", "complete")
    ] * 4
    assert all(int(row["params"]) <= 6000 for row in rows)
    assert max(float(row["val_accuracy"]) for row in rows) > 0.8
    assert list(rows[0])[:7] == [
        "trial",
        "status",
        "baseline",
        "epochs",
        "seconds",
        "on_front",
        "val_accuracy",
    ]
    assert list(rows[0])[-3:] == ["model.widths.0", "model.decomposition", "train.lr"]


def test_the_database_mlflow_and_the_table_agree(searched):
    assert_all_views_agree(searched[0])
    run = mlflow_runs(searched[0])[2][0]
    assert (run.data.params["train.engine"], run.data.params["model.widths"]) == (
        "deepspeed",
        "[4, 8]",
    )
    assert (run.data.metrics["log2_degree"], run.data.tags["baseline"]) == (2, "thin")


def test_every_front_model_and_baseline_is_a_bundle(searched):
    kept = [row for row in table(searched[0]) if row["on_front"] == "true" or row["baseline"]]
    models = searched[0] / "run/models"
    assert {path.name for path in models.iterdir()} == {row["trial"] for row in kept}
    for row in kept:
        network = polynas.load_model(models / row["trial"])
        assert polynas.measure(network, (1, 8, 8)).params == int(row["params"])


def test_the_terminal_shows_the_front_and_the_noise_goes_to_the_log(searched):
    folder, done = searched
    assert done.stderr == ""
    assert "Pareto front of 5 trials" in done.stdout
    assert "polynas describe run/models/" in done.stdout
    assert not re.search(r"INFO|WARN|pid=", done.stdout)
    assert "Started a local Ray instance" in (folder / "run/search.log").read_text()


def test_the_report_says_how_many_samples_an_accuracy_rests_on(searched, cli):
    folder, done = searched
    [sizes] = re.findall(r"(\d+) validation, (\d+) test", done.stdout)
    said = "{} validation and {} test samples".format(*sizes)
    assert said in (folder / "run/report.html").read_text()
    shutil.copytree(folder / "run", "run", ignore=shutil.ignore_patterns("report.html"))
    assert cli("report", "run").code == 0
    assert said in Path("run/report.html").read_text()


def test_a_browser_finds_the_front_in_the_report(searched):
    folder, _ = searched
    front = [row for row in table(folder) if row["on_front"] == "true"]
    client, parent, _ = mlflow_runs(folder)
    artifacts = [each.path for each in client.list_artifacts(parent.info.run_id)]
    assert artifacts == ["front.png", "report.html"]
    with chromium() as browser:
        browser.get((folder / "run/report.html").as_uri())
        assert sorted(texts(browser, "#all .on-front td:first-child")) == [
            x["trial"] for x in front
        ]
        assert console_errors(browser) == []


def test_a_local_search_stays_on_loopback(searched):
    calls = searched[0] / "calls"
    if not calls.exists():
        pytest.skip("needs strace")
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls.read_text())
    addresses = {ipaddress.ip_address(each.removeprefix("::ffff:")) for each in found}
    assert addresses
    assert [each for each in addresses if not each.is_loopback] == []


FAULTY = """
    import os
    from pathlib import Path

    import torch
    from torch import nn

    class Faulty(nn.Linear):
        def forward(self, x):
            if self.training:
                with open(Path(__file__).with_name("pids"), "a") as file:
                    print(os.getpid(), file=file)
                died = Path(__file__).with_name("died")
                if self.fault == "dies once" and not died.exists():
                    died.touch()
                    os._exit(1)
                if self.fault == "raises":
                    raise KeyError("a bug in the block")
                if self.fault == "greedy":
                    torch.empty(2**50)
                if self.fault == "overflows":
                    x = x / 0
            return super().forward(x.flatten(1))

    def build(input_shape, num_classes, fault, copy=0):
        network = Faulty(64, num_classes)
        network.fault = fault
        return network
"""


@pytest.fixture(scope="module")
def one_core_and_three_logical_gpus():
    from search.cluster.connection import Cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1, "GPU": 3}')
        with (cluster := Cluster(None, None)).connected():
            assert (cluster.capacity().room(), cluster.capacity().use_gpu) == (3, True)
            yield


@pytest.mark.usefixtures("one_core_and_three_logical_gpus")
class TestInARunningCluster:
    def test_each_fault_has_its_true_status_and_actors_are_reused(self, capsys):
        write("faulty_block.py", FAULTY)
        faults = ["overflows", "raises", "greedy", "none", "dies once"]
        space = {
            "data": "digits",
            "model": {"family": "faulty_block:build", "fault": {"values": faults}},
            "search": {"sampler": "grid"},
        }
        result = search.run_search(space, gpus=0, trials=9, set={"train.epochs": 2}, out="run")
        statuses = ["diverged", "failed", "out_of_memory", "complete", "complete"]
        assert result.trials.status.tolist() == statuses
        assert result.front["model.fault"].tolist() == ["none", "dies once"]
        assert len(set(Path("pids").read_text().split())) == 2
        assert_all_views_agree()
        out = capsys.readouterr().out
        assert "Joining the Ray cluster at" in out
        assert "Workers: 1 CPU core" in out
        assert "The space is exhausted" in out

    def test_finalize_tests_each_model_over_seeds_and_repeats_nothing(self, cli):
        search.run_search(write("space.yaml", SPACE), gpus=0, trials=1, out="run")
        before = Path("run/trials.csv").read_text()
        words = ("finalize", "run", "--epochs", 4, "--set", "train.batch_size=32", "--gpus", 0)
        assert cli(*words, "--seeds", 1).code == 0
        first = Path("run/final/models/0/model.safetensors").stat().st_mtime_ns
        code, out, _ = cli(*words, "--seeds", 2)
        assert (code, Path("run/final/models/0/model.safetensors").stat().st_mtime_ns) == (0, first)
        rows = list(csv.DictReader(Path("run/final.csv").read_text().splitlines()))
        assert rows[-1]["baseline"] == "thin"
        for row in rows:
            bundles = [
                json.loads(Path("run", x, "config.json").read_text())
                for x in row["bundles"].split()
            ]
            assert [each["config"]["train"]["seed"] for each in bundles] == [0, 1]
            tested = [each["metrics"]["test_accuracy"] for each in bundles]
            assert min(tested) > 0.7
            assert f"{100 * statistics.mean(tested):.1f} ± {statistics.stdev(tested):.1%}" in out
        assert Path("run/trials.csv").read_text() == before
        assert (
            "Choose from: train_per_class"
            in cli("finalize", "run", "--set", "data.image_size=9").err
        )
        assert "not a run folder" in cli("finalize", "absent").err

    def test_more_gpus_than_the_cluster_has_is_refused(self):
        with pytest.raises(polynas.InputError, match=r"has 3 GPUs. Use --gpus 3"):
            search.run_search("spaces/quickstart.yaml", gpus=8)

    @pytest.mark.parametrize(
        ("name", "epochs", "least"), [("spoken-digits", 10, 0.8), ("tiny-imagenet-200", 5, 0.25)]
    )
    def test_a_short_search_on_public_data(self, real_data, name, epochs, least):
        space = {
            "model": {
                "stem": "imagenet",
                "blocks": 1,
                "widths": [16, 32],
                "decomposition": {"values": ["ncp", "ccp"]},
                "init": "torch",
            },
            "train": {"epochs": epochs, "batch_size": 32, "schedule": "onecycle", "clip_norm": 5},
        }
        result = search.run_search(space, data=real_data(name), gpus=0, trials=2)
        assert result.trials.status.tolist() == ["complete"] * 2
        assert result.front.val_accuracy[0] >= least


def test_a_search_in_which_everything_fails_stops_and_shows_why(in_process):
    write("always_faulty.py", FAULTY)
    model = {"family": "always_faulty:build", "fault": "raises", "copy": {"min": 1, "max": 50}}
    with pytest.raises(polynas.RunError, match="a bug in the block"):
        search.run_search({"data": "digits", "model": model}, gpus=0, out="run")
    assert [row["status"] for row in table()] == ["failed"] * 5


def test_stopping_a_time_budget_and_a_warm_start(in_process, capsys):
    write("plain_block.py", FAULTY)
    space = {
        "data": "digits",
        "model": {"family": "plain_block:build", "fault": "none"},
        "train": {
            "epochs": 10,
            "lr": {"values": [0.1, 0.11, 0.12, 1e-6]},
            "schedule": "cosine",
        },
        "search": {"sampler": "grid", "early_stopping": True},
    }
    first = search.run_search(space, gpus=0, out="run").trials
    assert first.status.tolist() == ["complete"] * 3 + ["stopped"]
    assert first.epochs[3] < 10
    assert_all_views_agree()
    endless = {"train.epochs": 10**6, "search.sampler": "auto"}
    second = search.run_search(space, gpus=0, time="15s", set=endless, warm_start="run").trials
    assert second.status.tolist() == ["stopped"]
    assert second["train.lr"][0] >= 0.1
    assert "The budget of 15 s is spent" in capsys.readouterr().out
