from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from polynas import InputError
from polynas.config.baselines import paper_results
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.store import Store
from search.tracking.client import DEFAULT_URI, Subject, connect, latest_experiment
from search.tracking.tracker import Tracker
from tests.helpers import TINY


def epochs(count):
    return [
        {
            "epoch": n,
            "train_loss": 1 / n,
            "val_accuracy": n / 10,
            "lr": 0.1,
            "seconds": 1,
            "time": 1e9 + n,
        }
        for n in range(1, count + 1)
    ]


@pytest.mark.slow
def test_mlflow_catches_up_without_repeating_itself_and_keeps_searches_apart():
    client = connect(f"sqlite:///{Path.cwd()}/mlflow.db")
    space = Space.load({"data": "digits", "model": TINY})

    def launch(search_id, front):
        tracker = Tracker(DEFAULT_URI, Subject(search_id, "50%_a'b", space.to_tree()))
        tracker.show(store.records, front)
        assert tracker.close("FINISHED")

    with closing(
        Store(Database.of(RunFolder.at(".")), RunFolder.at("."), space, "digest")
    ) as store:
        store.add(space.candidate_at({}), {})
        store.update(0, {"status": "running", "history": epochs(2), "error": None})
        launch("first", set())
        store.update(0, {"status": "complete", "history": epochs(400), "error": None})
        launch("first", {0})
        launch("first", {0})
        launch("second", set())
        again = [each | {"time": 2e9, "train_loss": 7.0} for each in epochs(3)]
        store.records[0] = replace(store.records[0], status="running", history=tuple(again))
        launch("second", set())

    experiment = client.get_experiment_by_name("50%_a'b").experiment_id
    [child] = client.search_runs([experiment], "tags.trial = '0'")
    assert len(client.search_runs([experiment])) == 2
    assert (child.info.status, child.data.tags["on_front"]) == ("FINISHED", "true")
    steps = [point.step for point in client.get_metric_history(child.info.run_id, "train_loss")]
    assert sorted(steps) == list(range(1, 401))
    experiment = client.get_experiment_by_name("50%_a'b-2").experiment_id
    [restarted] = client.search_runs([experiment], "tags.trial = '0'")
    losses = client.get_metric_history(restarted.info.run_id, "train_loss")
    assert [point.value for point in losses] == [7.0] * 3


@pytest.mark.slow
def test_an_unusable_address_is_refused_without_its_password():
    with pytest.raises(InputError, match="MLflow cannot use") as error:
        connect("nonsense://user:secret@localhost/db")
    assert "secret" not in str(error.value)


@pytest.mark.slow
def test_the_papers_figures_are_runs_of_their_own_made_once():
    published = paper_results("cifar10", 10)
    for _ in range(2):
        assert Tracker(DEFAULT_URI, Subject("id", "a", {}, ("cifar10", 10))).close("FINISHED")
    client = connect(DEFAULT_URI)
    experiment = latest_experiment(client, "id").experiment_id
    runs = client.search_runs([experiment], "tags.published = 'true'")
    figures = {run.info.run_name: run.data.metrics for run in runs}
    assert len(runs) == len(figures) == len(published)
    assert figures["paper: R-PolyNets-18"] == {
        "accuracy": 0.945,
        "test_accuracy": 0.945,
        "params": 11.9e6,
        "flops": 0.59e9,
    }
    assert paper_results("cifar10", 3) == paper_results(None, 10) == []
