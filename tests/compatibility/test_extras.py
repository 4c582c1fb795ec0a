"""What formats from 2 on store beyond format 1 must open too. Never edit their `extras/`."""

import csv
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import search
from polynas import he
from polynas.he.timing import calibration_file, operation_costs
from search.study.database import Database
from search.study.folder import RunFolder
from tests.compatibility.freeze_extras import FAST, NUMBERS, SERVER
from tests.helpers import finish, training
from tests.search.harness import mlflow_runs, table

FROZEN = sorted(Path(__file__).parent.glob("v*/extras"))


@pytest.fixture(autouse=True, params=FROZEN, ids=lambda x: x.parent.name)
def release(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_a_bundle_reads_deep_images_by_its_own_scale(cli):
    now = cli("predict", "bundle", "scans/0.png", "scans/1.png", "--csv").out
    found, stored = (
        list(csv.reader(text.splitlines()))[1:]
        for text in (now, Path("predictions.csv").read_text())
    )
    assert len(stored) == 2
    for row, expected in zip(found, stored, strict=True):
        assert row[:2] == expected[:2]
        assert float(row[2]) == pytest.approx(float(expected[2]), abs=1e-3)


def test_a_checkpoint_of_the_fast_recipe_continues():
    run = training(checkpoint=Path("checkpoint.safetensors"), **FAST)
    [first] = run.history
    assert finish(run).history[1]["train_loss"] < first["train_loss"]


def test_keys_and_ciphertexts_still_work_with_new_ones():
    expected = np.array(json.loads(Path("outputs.json").read_text()))
    client, server = he.Client("keys"), he.Server("he", "keys/public")
    for result in (Path("out.ct").read_bytes(), server.run(Path("in.ct").read_bytes())):
        assert client.decrypt(result) == pytest.approx(expected[:1], abs=1e-3)
    assert client.decrypt(server.run(client.encrypt(NUMBERS))) == pytest.approx(expected, abs=1e-3)


def test_a_calibration_is_still_used(monkeypatch):
    monkeypatch.setenv("POLYNAS_CACHE", str(Path("cache").resolve()))
    stored = json.loads(calibration_file().read_text())
    assert operation_costs().polynomials == stored["polynomials"]


def test_a_run_folder_still_names_its_database_server():
    database = Database.of(RunFolder(Path("remote")))
    assert (str(database), database.prefix) == (SERVER, "example/")


@pytest.mark.slow
def test_paused_trials_go_on_from_their_checkpoints(in_process):
    before = table()
    paused = [int(row["trial"]) for row in before if row["status"] == "stopped"]
    assert paused
    started = time.time()
    to_the_end = ["search.min_epochs=none", "search.early_stopping=false"]
    result = search.run_search("space.yaml", out="run", set=to_the_end, gpus=0)
    assert result.trials.status.tolist() == ["complete"] * len(before)
    client, _, runs = mlflow_runs()
    for number in paused:
        curve = client.get_metric_history(runs[number].info.run_id, "train_loss")
        first = min(curve, key=lambda point: point.step)
        assert not started <= first.timestamp / 1000 <= time.time()  # so not trained again


@pytest.mark.slow
def test_an_ablation_is_read_and_not_trained_again(cli, in_process):
    [file] = Path("run").glob("ablation-*/ablation.csv")
    files = (file, file.with_name("trials.csv"))  # its seconds would show a second training
    before = [each.read_text() for each in files]
    for each in files:
        each.unlink()
    words = "ablate run --key model.widths.0 --seeds 2 --gpus 0 --data scans"
    done = cli(*words.split())
    assert done.code == 0, done.err
    assert [each.read_text() for each in files] == before
