"""What a session relies on, of every executor."""

import os
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

import polynas
from polynas.api import open_model
from polynas.data.dataset import load
from polynas.output.terminal import Terminal
from search.cluster.connection import Cluster
from search.cluster.tune_executor import executor_on
from tests.helpers import TINY, finish, training, wait_for
from tests.search.in_process import Cores, InProcessExecutor
from workers.job import Job, code_digest
from workers.results import Died, Reported
from workers.runner import TrainingRunner
from workers.storage import Folder
from workers.users_code import UsersCode


@pytest.fixture(scope="module", params=["in process", pytest.param("tune", marks=pytest.mark.slow)])
def cluster(request):
    if request.param == "in process":
        yield None
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 3, "GPU": 0}')
        with (cluster := Cluster(None, 0)).connected():
            yield cluster


@pytest.fixture
def executor(cluster):
    with ExitStack() as stack:
        if cluster is None:
            yield InProcessExecutor(Cores(3), Folder(Path.cwd()))
        else:
            yield stack.enter_context(executor_on(cluster, Path.cwd(), None, "", Terminal(), bool))


def counter():
    """A runner whose report names it, and counts its job's epochs. Job 13 breaks it."""

    class Counter:
        def __init__(self):
            self.name, self.epochs = os.urandom(8).hex(), 0

        def advance(self, job):
            if job.number == 13:
                raise RuntimeError("it broke")
            self.epochs += 1
            return {"status": "running", "history": [job.number] * self.epochs, "error": self.name}

        def release(self):
            self.epochs = 0

    return Counter


def job(executor, number, make_runner=None, rungs=(), **train):
    opened = open_model({"data": "digits", "model": TINY, "train": train})
    digests = load(opened.task).digest, code_digest()
    where = executor.storage, UsersCode(), executor.devices.resources(1)
    return Job(
        number,
        opened.config.to_tree(),
        opened.task,
        *digests,
        False,
        *where,
        make_runner or counter(),
        rungs,
    )


def events(executor, count):
    found = []
    wait_for(lambda: found.extend(executor.events(0.05)) or len(found) >= count)
    return dict(found)


def test_jobs_run_side_by_side_and_each_waits_for_its_answer(executor):
    for seat in range(3):
        executor.start(seat, job(executor, 10 + seat))
    first = events(executor, 3)
    assert {seat: x.report["history"] for seat, x in first.items()} == {0: [10], 1: [11], 2: [12]}
    executor.proceed(1)
    assert events(executor, 1)[1].report["history"] == [11, 11]
    assert [executor.events(0.1) for _ in range(3)] == [[]] * 3


def test_with_no_job_it_waits_and_so_leaves_the_interpreter_to_the_sampler(executor):
    started = time.monotonic()
    assert executor.events(0.2) == []
    assert time.monotonic() - started > 0.15


def test_free_workers_are_reused_unless_they_are_not_to_be(executor):
    def names(*seats):
        for seat in seats:
            executor.start(seat, job(executor, seat))
        reports = [each.report for each in events(executor, len(seats)).values()]
        assert {len(each["history"]) for each in reports} == {1}
        return {each["error"] for each in reports}

    first = names(0, 1)
    for seat in (0, 1):
        executor.stop(seat)
    assert [executor.events(0.1) for _ in range(3)] == [[]] * 3
    assert names(2, 3) == first
    for seat in (2, 3):
        executor.stop(seat, reuse=False)
    assert names(4).isdisjoint(first)


def test_a_death_is_one_event_and_harms_no_other_job(executor):
    executor.start(0, job(executor, 13))
    executor.start(1, job(executor, 1))
    found = events(executor, 2)
    assert isinstance(found[0], Died) and "it broke" in found[0].cause
    executor.proceed(1)
    executor.start(2, job(executor, 2))
    assert {seat: type(x) for seat, x in events(executor, 2).items()} == {1: Reported, 2: Reported}


def test_a_trial_paused_at_each_rung_ends_with_the_weights_of_one_never_paused(executor):
    for seat, recipe in ((0, "fast"), (10, "paper")):
        train = {"recipe": recipe, "epochs": 6, "lr": 0.02}
        paused = job(executor, seat, TrainingRunner, rungs=(1, 2), **train)
        executor.start(seat, paused)
        while (report := events(executor, 1)[seat].report)["status"] == "running":
            if len(report["history"]) in paused.rungs:
                executor.stop(seat)
                executor.start(seat := seat + 1, paused)
            else:
                executor.proceed(seat)
        executor.stop(seat)
        assert [x["epoch"] for x in report["history"] if x["val_accuracy"]] == [1, 2, 6]
        whole = finish(training(**train))
        assert report["history"][-1]["val_accuracy"] == whole.history[-1]["val_accuracy"]
        weights = polynas.load_model(f"models/{paused.number}").state_dict()
        torch.testing.assert_close(weights, whole.network.state_dict(), atol=0, rtol=0)
