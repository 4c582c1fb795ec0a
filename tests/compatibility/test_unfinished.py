"""Release 1 was interrupted in a training and in a search, and left `unfinished`. Never edit it."""

import json
import shutil
from pathlib import Path

import pytest

import search
from polynas.api import open_model
from tests.helpers import write
from tests.search.harness import mlflow_runs, table


@pytest.fixture(autouse=True)
def unfinished():
    shutil.copytree(Path(__file__).with_name("unfinished"), ".", dirs_exist_ok=True)


def test_every_baseline_has_the_identity_that_it_had():
    then = json.loads(Path("identities.json").read_text())
    assert "rpolynet18" in then
    assert {name: open_model(name, "cifar10").config.identity for name in then} == then


def test_a_new_key_counts_only_when_it_differs_from_its_default():
    def identity(*assignments):
        return open_model("model.yaml", None, assignments).config.identity

    assert identity("train.ema=0", "train.recipe=paper") == identity()
    assert identity("train.ema=0.9") != identity()


def test_the_training_continues(cli):
    outcome = cli("train", "model.yaml", "--out", "model")
    assert outcome.code == 0
    assert "Continuing after epoch 1." in outcome.out
    assert json.loads(Path("model/config.json").read_text())["logit_limit"] is None


@pytest.mark.slow
def test_the_search_continues_inside_its_last_trial():
    before = table()
    result = search.run_search("space.yaml", out="run", gpus=0)
    assert result.trials.status.tolist() == ["complete"] * 3
    assert [row["seconds"] for row in table()[:2]] == [row["seconds"] for row in before[:2]]
    client, _, runs = mlflow_runs()
    curve = client.get_metric_history(runs[2].info.run_id, "val_accuracy")
    second = next(point for point in curve if point.step == 2)
    assert second.value == float(before[2]["val_accuracy"])
    assert second.timestamp / 1000 < Path("space.yaml").stat().st_ctime  # so not trained again


@pytest.mark.slow
def test_if_its_space_has_changed_since_the_message_names_the_copy_that_continues_it(
    cli, in_process
):
    text = Path("space.yaml").read_text().replace("schedule: onecycle", "recipe: fast")
    outcome = cli("run", "--space", write("space.yaml", text), "--out", "run", "--gpus", 0)
    assert "--space the space.yaml in its run folder" in outcome.err
    assert cli("run", "--space", "run/space.yaml", "--out", "run", "--gpus", 0).code == 0
    assert [row["status"] for row in table()] == ["complete"] * 3


@pytest.mark.slow
def test_it_continues_with_promotion_too(in_process):
    trials = search.run_search("space.yaml", out="run", set=["search.min_epochs=4"]).trials
    assert trials.status.tolist()[:2] == ["complete"] * 2
    assert (trials.status[2], trials.epochs[2]) in {
        ("complete", 30),
        *(("stopped", x) for x in (4, 8, 16)),
    }
    client, _, runs = mlflow_runs()
    read = {each.step for each in client.get_metric_history(runs[2].info.run_id, "val_accuracy")}
    assert {1, 2, 4} <= read <= {1, 2, 3, 4, 8, 16, 30}
