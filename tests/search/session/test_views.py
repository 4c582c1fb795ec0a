import csv
import dataclasses
from pathlib import Path

import pytest

import search
from polynas import InputError
from polynas.he import timing
from polynas.output.terminal import Terminal
from search.cluster.connection import Cluster
from search.session.run import Run
from search.study.artifacts import Retention
from search.study.folder import RunFolder
from tests.helpers import write
from tests.search.simulation import Simulation
from workers.loop import Training
from workers.storage import bundle_name, checkpoint_name


@pytest.mark.slow
def test_only_fronts_and_baselines_keep_their_models(monkeypatch):
    wide = {"name": "=1+1", "model": {"widths": [64], "phi": "ibn"}}
    simulation, folder = Simulation("grid", baselines=[wide]), RunFolder(Path("run"))

    def train(record):
        for name in (f"{bundle_name(record.number)}/weights", checkpoint_name(record.number)):
            (folder.path / name).parent.mkdir(parents=True)
        # The smallest networks are the best, and IBN beats what could be encrypted.
        costs = record.candidate.costs
        return 1 / costs.params + (0 if costs.he_compatible else 0.1)

    def begin_before_the_models(*arguments, begin=Retention.__init__):
        Path("run/models").rename("later")
        begin(*arguments)
        Path("later").rename("run/models")

    monkeypatch.setattr(Retention, "__init__", begin_before_the_models)
    simulation.run(train)
    notes = write("run/models/3/notes.txt", "a file of the user's")
    run = Run(folder, simulation.space, simulation.store, Terminal())
    run.train(simulation.scheduler, Cluster(None, None), None)
    assert sorted(path.name for path in Path("run/models").iterdir()) == ["0", "1", "2", "3"]
    assert notes.exists() and len(simulation.store.records) > 4
    assert not list(Path("run/checkpoints").iterdir())
    baseline, best, *_ = csv.DictReader(folder.table.read_text().splitlines())
    assert (baseline["baseline"], baseline["on_front"]) == ("'=1+1", "false")
    assert (best["on_front"], best["model.he"], best["model.blocks"]) == ("true", "false", "1")


@pytest.mark.slow
def test_a_model_that_can_run_encrypted_is_kept_beside_one_that_is_too_deep(in_process, cli):
    shared = {"he": True, "dropblock": 0, "init": "torch", "decomposition": "ccp"}
    shallow, deep = {"widths": [32], "blocks": 1}, {"widths": [2], "blocks": 16}
    space = {"data": "digits", "model": {"values": [shared | shallow, shared | deep]}}
    space |= {"train": {"epochs": 1}, "objectives": ["val_accuracy", "params"]}

    def deeper_is_better(training, run_epoch=Training.run_epoch):
        run_epoch(training).update(val_accuracy=training.config.model.blocks[0] / 20)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Training, "run_epoch", deeper_is_better)
        result = search.run_search(space, set=["search.sampler=grid"], out="run")
    assert result.trials.val_accuracy.tolist() == [1 / 20, 16 / 20]
    assert result.front.he_runnable.tolist() == [False]
    assert "Trial 0" in cli("export", "run", "--he", "--out", "private").out


@pytest.mark.slow
def test_calibrating_in_mid_search_leaves_one_scale_of_he_seconds(
    in_process, monkeypatch, tmp_path
):
    model = {"he": True, "widths": [4], "blocks": 1, "alpha": {"min": 0.0, "max": 0.1}}
    space = {"data": "digits", "model": model, "train": {"epochs": 1}}
    space["constraints"] = {"he_seconds": {"max": 5}}
    search.run_search(space, trials=1, out="run")
    shipped = timing.operation_costs()
    slow = {ring: dict.fromkeys(kinds, (9.0,)) for ring, kinds in shipped.polynomials.items()}
    monkeypatch.setattr(timing, "cache_root", lambda: tmp_path)
    dataclasses.replace(shipped, polynomials=slow).save()
    first, second = search.run_search(space, trials=2, out="run").trials.he_seconds
    assert first == second
    with pytest.raises(InputError, match="feasible"):
        search.run_search(space, trials=1, out="new")
