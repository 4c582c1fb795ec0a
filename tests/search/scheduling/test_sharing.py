"""Searches with shared weights, from the command line to an exported model."""

import json
import math
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from ruamel.yaml import YAML

from polynas.api import open_model
from polynas.config.recipes import FINE_TUNING_RATES
from polynas.errors import RunError
from polynas.metrics import Answers, quality_by_part
from polynas.sharing.weights import SharedWeights
from search.report.noise import luck_of_the_best
from search.scheduling.sharing.pace import ScoutedPace
from search.scheduling.sharing.planner import Planner
from search.scheduling.sharing.scheduler import SharingScheduler
from search.scheduling.sharing.tuning import next_tuning
from search.session.loop import Session
from search.space.space import Space
from search.space.survey import feasible_among, points_to_try
from search.strategy.kind_model import KindModel, Scouted
from search.study.artifacts import Retention
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.starts import Starts, copy_starts
from search.study.store import Store
from tests.helpers import ROOT, finish, running, save_bundle, training, wait_for, write
from tests.search.harness import RUN, mlflow_runs, table
from workers.sharing.plans import Inherits, Scouts, Shares
from workers.sharing.recipes import config_for
from workers.storage import Folder

MODEL = {"blocks": 1, "widths": [{"values": [4, 8, 12]}, {"values": [8, 16]}], "dropblock": 0}
MODEL |= {"phi": "batch", "alpha": 1, "init": "torch"}
TWO_KINDS = MODEL | {"decomposition": {"values": ["ccp", "ncp"]}}
BLOCK = """
    from torch import nn

    class Own(nn.Module):
        def __init__(self, spec):
            super().__init__()
            self.conv = spec.conv(spec.inputs, spec.width, 3, spec.stride)
            self.phi = spec.phi(spec.width)

        def forward(self, x, z):
            y = self.phi(self.conv(x))
            return z + y, z * y
"""


def space(model=MODEL, train=(), data=(), **rest):
    tree = {"data": {"name": "digits", **dict(data)}, "model": model, **rest}
    tree["train"] = {"recipe": "fast", "epochs": 2, **dict(train)}
    tree["search"] = {"weights": "shared", **rest.get("search", {})}
    return write("space.yaml", json.dumps(tree))


def searched(cli, *flags):
    done = cli("run", "--space", "space.yaml", "--out", "run", *flags)
    assert done.code == 0, done.err
    return done.out


def val_accuracy(cli, bundle, *flags):
    return json.loads(cli("evaluate", bundle, "--split", "val", "--json", *flags).out)["accuracy"]


@pytest.fixture
def one_worker(in_process, monkeypatch):
    monkeypatch.setattr("search.cluster.connection.Cluster.workers", lambda _: 1)


@pytest.mark.slow
@pytest.mark.usefixtures("one_worker")
class TestASearch:
    def test_from_scouts_to_an_encrypted_model_and_a_new_budget(self, cli):
        model = MODEL | {"pool": "none", "decomposition": {"values": ["ccp", "ncp"]}}
        space(model, {"precision": "fp32"}, baselines=[{"name": "own", "model": {"widths": [4]}}])
        said, rows = searched(cli), table()
        count = Counter(row["weights"] for row in rows)
        assert (count["scout"], count["shared"], count["inherited"], count[""]) == (5, 1, 5, 1)
        assert count["tuned"]
        assert len({x["model.decomposition"] for x in rows if x["weights"] == "inherited"}) == 1
        assert "flattered by about" in said
        assert "has been read" in said
        runs = mlflow_runs()[2]
        assert [x.data.tags["weights"] for x in runs] == [x["weights"] or "own" for x in rows]

        assert cli("export", "run", "--he", "--out", "best").code == 0
        assert cli("he", "compile", "best", "--out", "server").code == 0
        lost = next(
            x
            for x in rows
            if x["weights"] == "inherited" and not Path("run/models", x["trial"]).exists()
        )
        done = cli("export", "run", "--trial", lost["trial"], "--out", "again")
        assert "Weights: from the shared training" in done.out
        assert val_accuracy(cli, "again") == pytest.approx(float(lost["val_accuracy"]))

        assert (
            "search.weights: was shared, now own"
            in cli("run", *RUN[3:], "--set=search.weights=own").err
        )
        limit = sorted(int(x["params"]) for x in rows if x["weights"] == "inherited")[1]
        searched(cli, f"--set=constraints.params.max={limit}")
        assert Counter(row["weights"] for row in table())["shared"] == 1
        assert max(int(x["params"]) for x in table() if x["on_front"] == "true") <= limit

        assert cli("finalize", "run", "--models", 1, "--seeds", 1, "--epochs", 1).code == 0
        final = json.loads(Path("run/final/models/0/config.json").read_text())
        assert (final["started_from"], final["config"]["train"]["epochs"]) == (None, 1)

    def test_three_families_and_a_block_of_ones_own_each_get_weights(self, cli):
        write("shared_block.py", BLOCK)
        widths = {"widths": [{"values": [8, 16]}]}
        kinds = [
            {"blocks": 1, "decomposition": "shared_block:Own", "alpha": 1},
            {"family": "polynext", "cells": 1, "stacks": 1},
            {"family": "monet", "blocks": 1, "patch": 1},
        ]
        space({"values": [each | widths for each in kinds]}, search={"kinds": 3})
        searched(cli)
        rows = [row for row in table() if row["weights"] != "tuned"]
        assert Counter(row["weights"] for row in rows) == {"shared": 3, "inherited": 3}
        assert min(float(row["val_accuracy"]) for row in rows) > 0.3

    def test_each_fold_has_weights_of_its_own_and_the_start_is_kept(self, cli):
        parent = finish(training(MODEL | {"widths": [12, 16]}, epochs=1))
        weights = SharedWeights.of(parent.network, parent.config.model, parent.bundle().classes)
        weights.save(Path("parent"))
        space(train={"start_from": "parent"}, data={"folds": 2, "train_per_class": 20})
        assert "gives 100% to 100%" in searched(cli, "--trials", 1)
        Path("parent").rename("moved")
        searched(cli, "--trials", 2)
        assert {row["status"] for row in table()} == {"complete"}
        names = sorted(each.name[:3] for each in Path("run/shared").iterdir())
        assert names == ["0-0", "0-1", "sta"]
        assert cli("export", "run", "--trial", 0, "--out", "largest").code == 0

    def test_its_weights_start_no_search_that_validates_on_what_they_learned(self, cli):
        space(data={"train_per_class": 20, "val_fraction": 0.2})
        searched(cli, "--trials", 1)
        start = {"start_from": "run/shared/0-0.safetensors"}
        done = cli("run", "--space", space(train=start, data={"val_fraction": 0.4}), "--out=next")
        assert (done.code, "data.val_fraction=0.2" in done.err) == (2, True)

    def test_it_waits_while_the_driver_cannot_reach_the_storage(self, cli, monkeypatch):
        upload, outages = Folder.upload, [OSError("it is down")]

        def upload_at_the_second_try(storage, file, name):
            if "start" in name and outages:
                raise outages.pop()
            upload(storage, file, name)

        monkeypatch.setattr(Folder, "upload", upload_at_the_second_try)
        save_bundle(finish(training(MODEL | {"widths": 16}, epochs=1)), "parent")
        space(train={"start_from": "parent"}, data={"train_per_class": 20})
        said = searched(cli, "--trials", 1)
        assert "it is down. Put that right" in said and "The storage works again" in said
        assert {row["status"] for row in table()} == {"complete"}

    def test_a_budget_may_be_tightened_and_put_back_but_never_loosened(self, cli):
        space(data={"train_per_class": 20}, search={"trials": 2}, objectives=["val_f1", "params"])
        for most in ("9k", "8k", "9k"):
            said = searched(cli, f"--set=constraints.params.max={most}")
        assert "flattered by about" in said
        for looser in ("params.max=10k", "params.min=1", "flops.max=1G"):
            done = cli("run", *RUN[3:], f"--set=constraints.{looser}")
            assert (done.code, "only networks with params at most 9k" in done.err) == (2, True)

    def test_shared_trainings_that_diverge_end_it_with_the_cause(self, cli):
        space(train={"optimizer": "sgd", "lr": 1e30})
        done = cli("run", "--space", "space.yaml", "--out", "run")
        assert (done.code, "no weights could be shared. Trial 0: the" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("model", "train", "complaint"),
    [
        ({"family": "sckn", "widths": [8]}, {}, "sckn cannot share weights"),
        (MODEL, {"seed": {"values": [0, 1]}}, "train.seed: cannot be searched"),
        (MODEL, {"start_from": "absent"}, "absent is not a bundle"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_trains(cli, model, train, complaint):
    done = cli("run", "--space", space(model, train), "--out", "run")
    assert (done.code, complaint in done.err, Path("run").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [({"val_fraction": 0.4}, "data.val_fraction=0.2"), ({"folds": 2}, "With data.folds")],
)
def test_no_trial_is_validated_on_what_its_start_has_learned(cli, data, complaint):
    save_bundle(finish(training(MODEL | {"widths": 16}, {"val_fraction": 0.2}, epochs=1)), "parent")
    done = cli("run", "--space", space(train={"start_from": "parent"}, data=data), "--out", "run")
    assert (done.code, complaint in done.err, Path("run").exists()) == (2, True, False)


@pytest.mark.slow
def test_rpoly_narrowed_survives_two_kills_and_exports_what_its_front_says(cli):
    tree = YAML(typ="safe").load((ROOT / "spaces/rpoly.yaml").read_text())
    tree["data"] = {"name": "digits", "image_size": 16, "train_per_class": 20}
    tree["model"]["width_scale"] = {"min": 0.03, "max": 0.06}
    tree["train"] |= {"epochs": 2, "batch_size": 50, "precision": "fp32"}
    tree |= {"baselines": [], "search": {"weights": "shared", "trials": 6, "shared_epochs": 10}}
    write("space.yaml", json.dumps(tree))

    def rows(weights):
        return (
            [x for x in table() if x["weights"] == weights]
            if Path("run/trials.csv").exists()
            else []
        )

    def has_a_shared_checkpoint():
        return any(
            Path("run/checkpoints", x["trial"], "state.safetensors").exists()
            for x in rows("shared")
        )

    for is_time in (has_a_shared_checkpoint, lambda: len(rows("inherited")) > 1):
        with running(RUN) as driver:
            wait_for(is_time, 600)
            for each in (*psutil.Process(driver.pid).children(recursive=True), driver):
                each.send_signal(signal.SIGKILL)
    subprocess.run(RUN, check=True, timeout=900, capture_output=True)
    assert {row["status"] for row in rows("shared") + rows("inherited")} == {"complete"}
    assert len(rows("inherited")) == 6
    front = {row["trial"] for row in table() if row["on_front"] == "true"}
    assert front == {
        x.data.tags["trial"] for x in mlflow_runs()[2] if x.data.tags["role"] == "front"
    }
    assert cli("export", "run", "--out", "winner").code == 0
    best = max(float(row["val_accuracy"] or 0) for row in table())
    assert val_accuracy(cli, "winner") == pytest.approx(best)


@pytest.mark.slow
def test_two_ranks_share_one_training_and_read_apart():
    space(data={"train_per_class": 30}, train={"epochs": 4})
    subprocess.run([*RUN, "--gpus-per-trial", "2"], check=True, timeout=600, capture_output=True)
    rows = [row for row in table() if row["weights"] != "tuned"]
    assert Counter(row["weights"] for row in rows) == {"shared": 1, "inherited": 5}
    assert min(float(row["val_accuracy"]) for row in rows) > 0.6


def test_scouts_find_the_better_kind_although_it_was_drawn_smaller():
    model = MODEL | {"pool": {"values": ["max", "avg", "none"]}}
    loaded, rng = Space.load(space(model)), random.Random(0)
    scouted, kinds = [], KindModel(loaded.template)
    for pool, cost, merit in [("max", 0, 0.2), ("avg", 3, 0), ("none", 3, -0.1)] * 3:
        score = 1 - 0.5 * np.exp(-merit - 0.1 * cost + rng.gauss(0, 0.02))
        scouted.append(Scouted({"model.pool": pool}, cost, 1, score))
    kinds.fit(scouted)
    assert list(np.argsort(-kinds.merits([each.point for each in scouted[:3]]))) == [0, 1, 2]


def test_each_part_of_the_validation_is_scored_as_the_whole_is():
    truth = np.random.default_rng(0).permutation(np.repeat([0, 1], [96, 4]))
    answers = Answers(2, truth, np.zeros_like(truth), None)
    assert np.mean(quality_by_part(answers, "accuracy")) == pytest.approx(0.96)
    assert quality_by_part(answers, "balanced_accuracy") == [0.5] * 4


def test_the_winners_luck_is_what_selection_really_adds():
    rng, found, real = np.random.default_rng(0), [], []
    for _ in range(200):
        truth = rng.normal(0.8, 0.005, 100)
        parts = rng.binomial(200, truth[:, None], (100, 10)) / 200
        found.append(luck_of_the_best(parts.tolist()))
        real.append(parts.mean(axis=1).max() - truth[parts.mean(axis=1).argmax()])
    assert np.mean(found) == pytest.approx(np.mean(real), abs=0.002)


def test_a_start_lowers_the_rate_of_a_base_but_leaves_baselines_alone():
    base = {"base": "polynas-small", "data": "digits", "train": {"start_from": "parent"}}
    assert open_model(base).config.train.lr == FINE_TUNING_RATES["adamw"]
    loaded = Space.load(space(train={"start_from": "parent"}, baselines=["resnet18"]))
    assert (loaded.baselines[0].config.train.start_from, loaded.baselines[0].config.train.lr) == (
        None,
        0.07,
    )


def test_all_shared_trainings_are_stored_before_any_starts():
    loaded, folder = Space.load(space(TWO_KINDS, search={"kinds": 2})), RunFolder.at("run")
    folder.path.mkdir()
    with closing(Store(Database.of(folder), folder, loaded, "digest")) as store:
        scheduler = SharingScheduler(loaded, [], math.inf, 1000, workers=1)
        assert Session(scheduler, store, print, print).wait_for_work()
        assert [each.candidate.weights for each in store.records] == ["shared", "shared"]


@pytest.mark.parametrize(("left", "seconds"), [(1000, 580), (400, 300)])
def test_a_shared_training_that_starts_late_leaves_time_for_readings(left, seconds):
    loaded = Space.load(space())
    candidate = replace(loaded.candidate_at(loaded.lowest_point()), part=Shares([], 1, 580))
    scheduler = SharingScheduler(loaded, [], time.monotonic() + left, 1000, workers=1)
    assert scheduler.part_of(Record(0, candidate, 0, {})).seconds == pytest.approx(seconds, abs=20)


def test_a_start_outlives_its_original_and_shared_weights_reach_the_run_folder():
    save_bundle(finish(training(epochs=1)), "start")
    loaded = Space.load(space(train={"start_from": "start"}))
    candidate, bucket = loaded.candidate_at(loaded.lowest_point()), Folder(Path("bucket/id"))
    first, lost, ablation = map(RunFolder.at, ("first", "lost", "ablation"))
    [name] = Starts(first, loaded.task).stored_for(candidate, bucket)
    shutil.rmtree("start")
    copy_starts(first, ablation)
    for folder, storage in ((lost, bucket), (ablation, Folder(Path("empty")))):
        assert Starts(folder, loaded.task).stored_for(candidate, storage) == (name,)
    (retention := Retention(RunFolder.at("fetched"), "bucket", "id")).keep([], [])
    retention.finish()
    for folder in ("lost", "ablation", "fetched"):
        assert Path(folder, name).read_bytes() == (first.path / name).read_bytes()


@pytest.mark.parametrize("part", [Scouts(1), Shares([], 1, None), Inherits(0, 1)])
def test_each_part_keeps_what_the_space_writes_although_the_recipe_would_give_the_same(part):
    loaded = Space.load(space(train={"epochs": 8, "weight_decay": {"values": [0.05, 0.5]}}))
    candidate = loaded.candidate_at(loaded.lowest_point())
    named = loaded.named_for_training(candidate)
    assert config_for(part, candidate.config, loaded.task, named).train.weight_decay == 0.05


class TestThePlanner:
    def planned(self, records, workers=1, earlier=0, **tree):
        loaded = Space.load(space(**tree))
        return Planner(loaded, 1000, workers, time.monotonic() + 1000, earlier).plan(records)

    def test_a_worker_that_trains_a_baseline_is_not_counted_on(self):
        [shared], baseline = self.planned([]), Space.load(space(baselines=["resnet18"])).baselines
        [alone] = self.planned([Record(0, baseline[0], 0, {})], 2, search={"kinds": 1})
        assert alone.candidate.part.seconds == pytest.approx(shared.candidate.part.seconds, rel=0.1)

    def test_a_baseline_costs_no_kind_its_training_where_there_are_no_scouts(self):
        baseline = Space.load(space(baselines=["resnet18"])).baselines[0]
        planned = self.planned([Record(0, baseline, 0, {})], 2, model=TWO_KINDS)
        assert [x.candidate.searched["model.decomposition"] for x in planned] == ["ccp", "ncp"]

    def test_sizes_that_the_time_cannot_train_are_neither_shared_nor_read_nor_tuned(self):
        model = TWO_KINDS | {"widths": [{"values": [4, 6, 8, 64]}, {"values": [8, 12, 128]}]}
        loaded = Space.load(space(model, {"epochs": 8}, search={"time": 1000}))
        sizes = list(feasible_among(loaded, points_to_try(loaded, 99, random.Random(0))))

        def ended(number, candidate, seconds):
            epoch = {"epoch": 1, "val_accuracy": 0.5 + candidate.costs.flops / 1e9}
            return Record(number, candidate, 0, {}, "complete", ({**epoch, "seconds": seconds},))

        records = [
            ended(n, replace(x, part=Scouts(1)), x.costs.flops / 2000)
            for n, x in enumerate(sizes[:12])
        ]
        planner = Planner(loaded, 1000, 1, time.monotonic() + 700, 0)
        [shared] = (each.candidate for each in planner.plan(records))
        limit = shared.part.most_flops
        assert limit == pytest.approx(2000 * shared.part.seconds / 8 / 1.25, rel=0.1)
        assert shared.costs.flops <= limit < max(x.costs.flops for x in sizes)
        while True:
            records.append(ended(len(records), shared, 1))
            if not (planned := planner.plan(records)):
                break
            shared = planned[0].candidate
            assert shared.costs.flops <= limit
        assert {"inherited", "tuned"} <= {x.candidate.weights for x in records}
        heirs = [x for x in records if x.candidate.weights == "inherited"]
        assert next_tuning(heirs, loaded.goals, ScoutedPace.of(records), 1) is None

    @pytest.mark.parametrize(
        ("workers", "convs"), [(1, ["full"]), (2, ["separable", "full"])], ids=["one", "two"]
    )
    def test_two_kinds_serve_both_ends_of_the_front_although_the_costly_ones_lead(
        self, workers, convs
    ):
        model = MODEL | {"widths": [{"values": [16, 24, 32]}, {"values": [32, 48]}]}
        model |= {"conv": {"values": ["full", "separable"]}, "pool": {"values": ["max", "avg"]}}
        loaded, records = Space.load(space(model)), []
        planner = Planner(loaded, 1000, workers, math.inf, 0)
        while (planned := planner.plan(records))[0].candidate.weights == "scout":
            scout = planned[0].candidate
            score = {"full": 0.97, "separable": 0.94}[scout.searched["model.conv"]]
            epoch = {"epoch": 1, "val_accuracy": score, "seconds": 1}
            records.append(Record(len(records), scout, 0, {}, "complete", (epoch,)))
        assert [each.candidate.searched["model.conv"] for each in planned] == convs

    def test_a_second_try_leaves_time_to_read(self):
        good, bad = (each.candidate for each in self.planned([], 2, model=TWO_KINDS))
        records = [Record(0, good, 0, {}, "complete"), Record(1, bad, 0, {}, "failed")]
        planner = Planner(Space.load("space.yaml"), 1000, 2, time.monotonic() + 100, 0)
        [again] = planner.plan(records)
        assert again.candidate.key == bad.key
        assert again.candidate.part.seconds < 58

    @pytest.mark.parametrize("status", ["failed", "out_of_memory"])
    def test_a_later_launch_tries_again(self, status):
        [shared] = self.planned([])
        broken = [Record(n, shared.candidate, 0, {}, status, error="no room") for n in range(3)]
        with pytest.raises(RunError, match="no room"):
            self.planned(broken)
        assert self.planned(broken, earlier=3)
