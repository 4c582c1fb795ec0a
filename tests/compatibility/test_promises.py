"""What a release stored must go on working. Never edit the folders beside this file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import polynas
import search
from tests.compatibility.freeze import IMAGES
from tests.helpers import finish, training
from tests.search.harness import table


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("v*")), ids=lambda x: x.name)
def release(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_bundles_give_the_same_logits():
    stored = json.loads(Path("logits.json").read_text())
    assert "bundle" in stored
    for folder, logits in stored.items():
        found = polynas.load_model(folder)(IMAGES)
        torch.testing.assert_close(found, torch.tensor(logits), atol=1e-4, rtol=1e-4)


def test_a_checkpoint_continues():
    run = training(epochs=2, checkpoint=Path("checkpoint.safetensors"))
    [first] = run.history
    assert finish(run).history[1]["train_loss"] < first["train_loss"]


def test_a_run_folder_is_reported_and_exported(cli):
    assert cli("report", "run").code == 0
    assert "Finalized here" in Path("run/report.html").read_text()
    assert "from finalize" in cli("export", "run", "--trial", 0, "--out", "out").out


@pytest.mark.slow
def test_a_search_continues(in_process):
    before = [row["val_accuracy"] for row in table()]
    result = search.run_search("space.yaml", out="run", trials=3, gpus=0)
    assert [row["val_accuracy"] for row in table()][:-1] == before
    assert result.trials.status.tolist() == ["complete"] * 4


@pytest.mark.slow
def test_a_client_file_and_its_program_still_work_together(cli):
    np.save("a.npy", IMAGES[:1].numpy())
    for words in (
        "keygen he/client.json --out keys",
        "encrypt a.npy --keys keys --out in.ct",
        "run he in.ct --keys keys/public --out out.ct",
    ):
        assert cli("he", *words.split()).code == 0
    [found] = json.loads(cli("he", "decrypt", "out.ct", "--keys", "keys", "--json").out)
    expected = json.loads(Path("logits.json").read_text())["bundle"][0]
    assert found["logits"] == pytest.approx(expected, abs=1e-2)
