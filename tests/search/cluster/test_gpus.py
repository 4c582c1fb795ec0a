"""Searches on Ray's logical GPUs. The scheduling is real, and stand-ins do the training."""

import os
import time
from collections import Counter
from pathlib import Path

import pytest
import ray
import torch

import search
from benchmarks.instant import InstantRunner
from tests.helpers import TINY, write
from tests.search.harness import table, watched_space
from workers.results import Report

pytestmark = pytest.mark.slow


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count, runner=None, cores=8):
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", f'{{"GPU": {count}, "CPU": {cores}}}')
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        if runner is not None:
            monkeypatch.setattr("search.session.run.make_runner", runner)
            monkeypatch.setattr("search.cluster.node_checks.gpu_objection", lambda: None)

    return pretend


def runner_that(act):
    """`act(job, gpu)` runs first in each rank, and may give the report."""

    class Runner(InstantRunner):
        def join(self, address, host, port, rank, ranks, gpu):
            self.place = gpu

        def advance(self, job):
            seen = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
            return act(job, seen[getattr(self, "place", 0)]) or super().advance(job)

    return Runner


def statuses():
    return Counter(row["status"] for row in table())


@pytest.mark.parametrize(("per_trial", "at_once"), [(1, 8), (0.25, 32), (2, 4)])
def test_eight_gpus_are_all_used(per_trial, at_once, gpus, capsys):
    gpus(8, InstantRunner, cores=2)
    Path("run/meeting").mkdir(parents=True)
    # No trial ends until this many ranks are running together.
    Path("run/meeting/expected").write_text(str(at_once * max(per_trial, 1)))
    space = watched_space(at_once + 1, 1)
    result = search.run_search(space, gpus=8, gpus_per_trial=per_trial, time="10m", out="run")
    assert result.trials.status.tolist() == ["complete"] * (at_once + 1)
    assert per_trial == 1 or f"8 GPUs, {at_once} trials at once" in capsys.readouterr().out


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that torch cannot use")
def test_a_driver_that_is_too_old_is_named_before_any_trial(gpus, cli, monkeypatch):
    write("bin/nvidia-smi", "#!/bin/sh\necho 470.82.01\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    gpus(1, cores=1)
    outcome = cli("run", "--space", watched_space(1, 1), "--gpus", 1, "--out", "run")
    assert outcome.code == 2
    for words in ("node 127.0.0.1 cannot use its GPUs", "driver 470.82.01", "pytorch.org"):
        assert words in outcome.err
    assert not Path("steps").exists()


@pytest.mark.parametrize(
    ("fault", "per_trial"),
    [("dies", 1), ("out_of_memory", 2)],
)
def test_with_one_of_eight_gpus_broken_every_trial_is_finished(fault, per_trial, gpus, capsys):
    folder = Path.cwd()

    def act(job, gpu):
        hit = folder / f"{job.number}.hit"
        if gpu != "3":
            # The search must not outrun the broken one's two tries.
            while not hit.exists() and len(list(folder.glob("*.hit"))) < 1 + job.number // 20:
                time.sleep(0.2)
            return time.sleep(0.5)
        hit.touch()
        if fault == "dies":
            os.abort()
        return Report(status=fault, history=[], error="CUDA error: uncorrectable ECC error")

    gpus(8, runner_that(act), cores=2)
    search.run_search(watched_space(30, 1), gpus=8, time="5m", gpus_per_trial=per_trial, out="run")
    assert statuses() == {"complete": 30}
    assert capsys.readouterr().out.count("GPU 3 of node 127.0.0.1 is set aside") == 1
    assert 2 <= len(list(folder.glob("*.hit"))) <= 4


def test_a_config_that_fails_everywhere_costs_no_gpu_and_no_process_is_used_after_it(gpus, capsys):
    folder = Path.cwd()

    def act(job, gpu):
        assert not list(folder.glob(f"{os.getpid()}.*"))
        if job.number in (0, 1, 4):
            (folder / f"{os.getpid()}.poisoned").touch()
            return Report(status="failed", history=[], error="device-side assert triggered")
        return None

    gpus(2, runner_that(act))
    search.run_search(watched_space(8, 1), gpus_per_trial=1, out="run")
    assert [row["trial"] for row in table() if row["status"] != "complete"] == ["0", "1", "4"]
    assert len(list(folder.glob("*.poisoned"))) == 6
    said = capsys.readouterr().out
    assert "set aside" not in said and "lost its worker" not in said


def test_small_trials_share_a_gpu_though_the_space_has_a_large_one(gpus):
    folder = Path.cwd()

    def act(job, gpu):
        (folder / f"{job.number}.on{gpu}").touch()
        while len(list(folder.glob("*.on*"))) < 5:  # the large one, and four small ones
            time.sleep(0.2)

    gpus(2, runner_that(act))
    model = TINY | {"alpha": {"values": [0, 0.1, 0.2, 0.3]}}
    space = {"model": model, "baselines": ["rpolynet18"], "search": {"sampler": "grid"}}
    search.run_search(space | {"data": {"name": "digits", "image_size": 64}}, time="3m", out="run")
    assert statuses() == {"complete": 5}
    assert sorted(Counter(each.suffix for each in folder.glob("*.on*")).values()) == [1, 4]


def test_each_rank_sees_its_neighbours_gpus_and_takes_its_own(gpus):
    folder = Path.cwd()

    def act(job, gpu):
        (folder / f"{gpu}.saw").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        assert ray.get_runtime_context().get_accelerator_ids()["GPU"] == [gpu]

    gpus(4, runner_that(act))
    search.run_search(watched_space(1, 1), gpus_per_trial=2, out="run")
    own = sorted(each.stem for each in folder.glob("*.saw"))
    assert [each.read_text() for each in folder.glob("*.saw")] == [",".join(own)] * 2
    assert statuses() == {"complete": 1}


def test_a_fallback_is_said_once_on_the_terminal(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "absent")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(Path("inductor").resolve()))
    model = {"blocks": 1, "widths": [4], "alpha": {"values": [0, 1]}}
    space = {"data": "digits", "model": model, "train": {"epochs": 1, "compile": True}}
    search.run_search(space, gpus=0, out="run")
    assert capsys.readouterr().out.count("could not be compiled") == 1
    assert statuses() == {"complete": 2}
