"""Searches on a cluster of two real Ray nodes, with real servers, while parts of it are killed."""

import gc
import os
import signal
import threading
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import ray
import torch
from ray._private import node, ray_constants
from ray.cluster_utils import Cluster as Nodes
from ray.tune.experiment import Trial as TuneTrial

import polynas
import search
from benchmarks.instant import InstantRunner
from search.cluster import autoscaler
from search.study.database import Database
from search.study.folder import RunFolder
from search.views.table import TrialTable
from tests.helpers import ROOT, finish, training, wait_for, write
from tests.search import harness
from tests.search.harness import PASSWORD, assert_nothing_lost, steps, watched_space
from tests.test_docs import blocks
from workers.startup import make_runner
from workers.users_code import UsersCode

pytestmark = pytest.mark.slow

NODE = {"num_cpus": 1, "object_store_memory": 2**27}


@contextmanager
def meanwhile(*actions):
    """Do these in turn on another thread, and raise here what they raise."""
    errors = []

    def act():
        try:
            for action in actions:
                action()
        except BaseException as error:
            errors.append(error)
            Path("hold").unlink(missing_ok=True)

    (thread := threading.Thread(target=act, daemon=True)).start()
    yield
    thread.join(60)
    assert not thread.is_alive()
    if errors:
        raise errors[0]


def kill_latest_worker():
    os.kill(steps()[-1][1], signal.SIGKILL)


def after_steps(count):
    return lambda: wait_for(lambda: len(steps()) >= count)


@pytest.fixture(scope="class")
def nodes():
    environment = harness.S3_CREDENTIALS | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    with (
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        with chdir(ROOT):
            cluster = Nodes(
                initialize_head=True, head_node_args=NODE | {"include_dashboard": False}
            )
            cluster.add_node(**NODE)
            ray.init(cluster.address)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.mark.usefixtures("nodes")
class TestOnTwoNodes:
    def test_a_worker_killed_while_it_starts_and_another_while_it_trains(self, capsys):
        driver, marker = os.getpid(), Path("killed").resolve()

        class Deadly:
            def __init__(self):
                self.state = "for __setstate__"

            def __setstate__(self, state):  # an actor unpickles its job as it is being created
                if os.getpid() != driver and not marker.exists():
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                vars(self).update(state)

            def __call__(self):
                return make_runner()

        with (
            patch("search.session.run.make_runner", Deadly()),
            meanwhile(after_steps(3), kill_latest_worker),
        ):
            search.run_search(watched_space(3, 8, pause=0.3), out="run")
        assert marker.exists()
        assert_nothing_lost(3, 8, redone=1)
        assert "lost its worker" in capsys.readouterr().out

    def test_paused_trials_go_on_at_either_node_as_one_run_each(self):
        space = watched_space(6, 8, pause=0.1)
        result = search.run_search(space, set=["search.min_epochs=1"], out="run")
        assert len(steps()) == result.trials.epochs.sum()
        assert (result.front.epochs == 8).all() and len(result.front)
        nodes_of = [{pid for copy, pid in steps() if copy == n} for n in range(1, 7)]
        assert any(len(each) == 2 for each in nodes_of)
        harness.assert_all_views_agree()

    def test_a_users_block_reaches_workers_that_cannot_read_its_file(self):
        [source, _] = blocks(ROOT / "docs/own-code.md", "python")
        file = write("project/only_here.py", source)
        model = "{decomposition: only_here:Gated, widths: [4], blocks: 1}"
        space = write("project/a.yaml", f"{{data: digits, model: {model}, train: {{epochs: 1}}}}")
        gather = UsersCode.gather

        def gather_and_remove(self, named):
            carried = gather(self, named)
            file.unlink()
            return carried

        with patch.object(UsersCode, "gather", gather_and_remove):
            assert search.run_search(space, out="run").trials.status.tolist() == ["complete"]

    def test_one_rank_is_killed(self):
        with meanwhile(after_steps(5), kill_latest_worker):
            search.run_search(watched_space(2, 10, pause=0.3), gpus_per_trial=2, out="run")
        assert_nothing_lost(2, 10, redone=1, ranks=2)
        assert len({process for _, process in steps()}) == 4  # two, and two to replace them

    def test_two_ranks_train_as_one_does_at_every_zero_stage(self):
        # Without norms or augmentation, the ranks' mean gradient is the whole batch's.
        Path("plain_net.py").write_text(
            "from torch import nn\n"
            "def build(input_shape, num_classes):\n"
            "    return nn.Sequential(nn.Conv2d(1, 3, 3), nn.Flatten(), nn.Linear(108, 10))\n"
        )
        model = {"family": "plain_net:build"}
        train = {"epochs": 2, "batch_size": 101, "augment": [], "clip_norm": 1, "lr": 0.05}
        train |= {"precision": "fp32"}
        space = {"data": "digits", "model": model, "train": train | {"zero": {"min": 0, "max": 2}}}
        result = search.run_search(space, gpus_per_trial=2, set=["search.sampler=grid"], out="run")
        alone = finish(training(model, **train))
        assert result.trials.val_accuracy.tolist() == [alone.history[-1]["val_accuracy"]] * 3
        for trial in range(3):
            weights = polynas.load_model(f"run/models/{trial}", trust_builder=True).state_dict()
            torch.testing.assert_close(weights, alone.network.state_dict(), atol=1e-5, rtol=1e-4)

    def test_two_ranks_take_the_muon_steps_of_one_and_keep_its_average(self):
        Path("hidden_net.py").write_text(
            "from torch import nn\n"
            "def build(input_shape, num_classes):\n"
            "    return nn.Sequential(nn.Conv2d(1, 3, 3), nn.Flatten(), nn.Linear(108, 10))\n"
        )
        model = {"family": "hidden_net:build"}
        train = {"recipe": "fast", "epochs": 2, "batch_size": 101, "ema": 0.9, "precision": "fp32"}
        space = {"data": "digits", "model": model, "train": train}
        search.run_search(space, gpus_per_trial=2, out="run")
        alone = finish(training(model, **train))
        weights = polynas.load_model("run/models/0", trust_builder=True).state_dict()
        torch.testing.assert_close(weights, alone.network.state_dict(), atol=1e-4, rtol=1e-3)

    def test_two_ranks_with_batch_norm_reach_the_accuracy_of_one(self):
        model = {"blocks": 1, "widths": [8, 16], "phi": "batch", "dropblock": 0, "init": "torch"}
        train = {"epochs": 8, "schedule": "onecycle"}
        space = {"data": "digits", "model": model, "train": train | {"seed": {"min": 0, "max": 2}}}
        result = search.run_search(space, gpus_per_trial=2, set=["search.sampler=grid"], out="run")
        alone = [
            finish(training(model, seed=x, **train)).history[-1]["val_accuracy"] for x in range(3)
        ]
        assert min(alone) > 0.9
        assert result.trials.val_accuracy.mean() == pytest.approx(sum(alone) / 3, abs=0.015)

    def test_sharded_ranks_resume_to_the_same_weights(self):
        def searched(out):
            recipe = {"train.zero": 2, "train.optimizer": "adamw"}
            search.run_search("space.yaml", gpus_per_trial=2, set=recipe, out=out)
            return polynas.load_model(f"{out}/models/0", trust_builder=True).state_dict()

        watched_space(1, 10, pause=0.3)
        with meanwhile(after_steps(7), kill_latest_worker):
            resumed = searched("killed")
        torch.testing.assert_close(resumed, searched("whole"), atol=0, rtol=0)

    def test_a_damaged_checkpoint_is_said_and_the_trial_starts_again(self, capsys):
        def damage_and_kill():
            Path("hold").touch()
            time.sleep(2)
            file = Path("run/checkpoints/0/state.safetensors")
            file.write_bytes(file.read_bytes()[:-100])
            wait_for(lambda: harness.mlflow_epochs() > 0)
            kill_latest_worker()
            Path("hold").unlink()

        with meanwhile(after_steps(3), damage_and_kill):
            search.run_search(watched_space(1, 12, pause=0.3), out="run")
        assert_nothing_lost(1, 12, redone=12)
        assert "no whole checkpoint" in capsys.readouterr().out

    def test_postgresql_s3_and_an_mlflow_server_that_comes_late(self, capsys, cli):
        space, port = watched_space(3, 3), harness.free_port()
        mlflow = f"http://user:{PASSWORD}@127.0.0.1:{port}"
        with harness.postgresql() as database, harness.s3_server() as s3:
            flags = {"study_db": database, "artifacts": "s3://bucket/a b", "mlflow": mlflow}
            search.run_search(space, trials=2, out="run", **flags)
            assert "MLflow is behind" in (first := capsys.readouterr().out)
            with Database.of(RunFolder(Path("run")), database).locked():
                with pytest.raises(polynas.InputError, match="another search"):
                    search.run_search(space, out="second", **flags)
                assert not Path("second").exists()
            with pytest.raises(polynas.InputError, match=r"train.epochs: was 3, now 4"):
                search.run_search(space, set=["train.epochs=4"], out="third", **flags)
            wrong = cli("run", "--space", space, "--study-db", database.replace("2-", "3-"))
            assert (wrong.code, "authentication" in wrong.err, "-secret" in wrong.err) == (2, 1, 0)

            # The head is lost, run folder and all. The servers have everything.
            Path("run").rename("lost")
            with harness.mlflow_server(port):
                result = search.run_search(space, out="run", **flags)
                assert_nothing_lost(3, 3, mlflow=mlflow, study_db=database)
            keys = [each["Key"] for each in s3.list_objects_v2(Bucket="bucket")["Contents"]]
        front = sorted(map(str, result.front.trial))
        assert sorted({key.split("/", 2)[2].rpartition("/")[0] for key in keys}) == [
            f"models/{each}" for each in front
        ]
        assert all(polynas.load_model(f"run/models/{x}", trust_builder=True) for x in front)
        files = [*Path("run").rglob("*"), *Path("lost").rglob("*"), Path("served.db")]
        assert not [x for x in files if x.is_file() and PASSWORD.encode() in x.read_bytes()]
        assert PASSWORD not in first + capsys.readouterr().out

    def test_a_node_with_other_code_or_data_is_refused_before_any_trial(self):
        space = watched_space(1, 1)
        with (
            patch("search.cluster.node_checks.code_digest", return_value="edited"),
            pytest.raises(polynas.InputError, match=r"node \S+ has another version"),
        ):
            search.run_search(space, out="run")
        with (
            pytest.raises(polynas.InputError, match="cannot write to s3://absent"),
            harness.s3_server(),
        ):
            search.run_search(space, artifacts="s3://absent")
        assert not steps()

    def test_the_doctor_examines_every_node_and_real_servers(self, cli):
        silent = f"http://user:{PASSWORD}@127.0.0.1:{harness.free_port()}"
        with harness.postgresql() as database, harness.s3_server() as s3:
            stores = ("--study-db", database, "--artifacts", "s3://bucket/a", "--mlflow", silent)
            code, out, err = cli("doctor", *stores)
            assert "Contents" not in s3.list_objects_v2(Bucket="bucket")
        assert (code, err) == (1, "Error: 1 check failed.\n")
        assert "fault   MLflow" in out and "ok      study" in out and PASSWORD not in out
        assert (out.count("ok      training"), out.count("ok      artifacts: s3://")) == (2, 3)

    def test_a_whole_node_is_killed(self, nodes, capsys):
        [worker] = nodes.worker_nodes

        def on_both():
            wait_for(lambda: len({process for _, process in steps()}) == 2)

        with meanwhile(on_both, lambda: nodes.remove_node(worker, allow_graceful=False)):
            search.run_search(watched_space(3, 20, pause=0.3), out="run")
        assert_nothing_lost(3, 20, redone=1)
        assert "Workers: 1 CPU core" in capsys.readouterr().out

    def test_on_a_cluster_that_can_grow_the_search_waits_for_nodes(
        self, nodes, capsys, monkeypatch
    ):
        monkeypatch.setattr(autoscaler, "LAUNCHED_CONFIG", ROOT / "cluster/config.yaml")
        monkeypatch.setattr("search.session.run.make_runner", InstantRunner)
        monkeypatch.setattr("search.cluster.node_checks.gpu_objection", lambda: None)
        monkeypatch.setenv("RAY_NODE_TYPE_NAME", "gpu")  # as an autoscaler starts a node
        with chdir(ROOT):
            nodes.add_node(**NODE)
        space = watched_space(2, 1)
        with pytest.raises(polynas.InputError, match="has 8 GPUs"):
            search.run_search(space, gpus=9, out="run")

        asked, request = [], autoscaler.request_resources

        def add_nodes(bundles):
            request(bundles=bundles)
            asked.append(len(bundles))
            if bundles:
                nodes.add_node(num_gpus=4, **NODE | {"num_cpus": 8})

        monkeypatch.setattr(autoscaler, "request_resources", add_nodes)
        result = search.run_search(space, gpus=8, time="3m", out="run")
        assert asked == [8, 0]
        assert result.trials.status.tolist() == ["complete"] * 2
        out = capsys.readouterr().out
        assert "0 of 8 GPUs; waiting for more nodes" in out
        assert "4 of 8 GPUs, with up to 2 small trials on one" in out  # though the head has none


def test_tune_lets_go_of_finished_trials(monkeypatch):
    held, store_row = [], TrialTable.write

    def count_and_write(self, records, front):
        if len(records) in (0, 20):  # earlier tests may have left some
            gc.collect()
            held.append(sum(type(each) is TuneTrial for each in gc.get_objects()))
        store_row(self, records, front)

    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0}')
    monkeypatch.setattr("search.session.run.make_runner", InstantRunner)
    monkeypatch.setattr(TrialTable, "write", count_and_write)
    search.run_search(watched_space(20, 1), out="run")
    assert held[1] - held[0] < 8


@pytest.mark.alone
def test_a_trial_that_ray_kills_for_memory_is_recorded_and_the_search_goes_on(monkeypatch):
    # Room for the workers, but not for the 3 GiB more that the first trial fills.
    memory = psutil.virtual_memory()
    if memory.available < 8 * 2**30:
        pytest.skip("needs 8 GiB of free memory")
    threshold = 1 - (memory.available - 2.5 * 2**30) / memory.total
    monkeypatch.setenv("RAY_memory_usage_threshold", f"{threshold:.3f}")

    class Hungry(InstantRunner):
        def advance(self, job):
            if job.number == 0:
                self.ballast = b"x" * (3 * 2**30)
                time.sleep(60)
            return super().advance(job)

    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 1, "GPU": 0}')
    monkeypatch.setattr("search.session.run.make_runner", Hungry)
    result = search.run_search(watched_space(2, 1), out="run")
    assert result.trials.status.tolist() == ["out_of_memory", "complete"]
