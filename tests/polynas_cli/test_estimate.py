import json

import pytest

from workers.pace import Pace
from workers.tasks import Classification

CHECK = ("check", "spaces/quickstart.yaml", "--json", "--estimate", "--set", "baselines=[]")
ONE = ("--set", "model={blocks: 1, widths: [4]}", "--set", "search.early_stopping=false")
TRAIN = ("--set", "train={epochs: 10, seed: {min: 0, max: 19}, batch_size: 100}")


def estimate(cli, *words):
    done = cli(*CHECK, *ONE, *TRAIN, *words)
    assert done.code == 0, done.err
    return json.loads(done.out)


def test_the_estimate_is_of_the_steps_that_a_search_really_takes(cli, in_process, monkeypatch):
    """With a clock on which only a trained sample takes time."""
    monkeypatch.setattr("search.estimate.pace_of", lambda *_: Pace(0, 1, 0, 0))
    monkeypatch.setattr("search.estimate.usable_cores", lambda: 1)
    monkeypatch.setattr("search.estimate._seconds_to_import_torch", lambda: 0)
    flags = ("--set", "search.trials=2", "--set", "train.epochs=3", "--gpus", 0)
    found, trained = estimate(cli, *flags), []

    def counting(task, logits, *rest, loss=Classification.loss):
        trained.append(len(logits))
        return loss(task, logits, *rest)

    monkeypatch.setattr(Classification, "loss", counting)
    assert cli("run", "--space", CHECK[1], *CHECK[4:], *ONE, *TRAIN, *flags).code == 0
    assert found["seconds"] == pytest.approx(sum(trained), rel=0.01)
    limited = estimate(cli, *flags, "--set", "search.time=1h")
    assert (limited["seconds"], limited["gpu_hours"]) == (3600, None)
    assert limited["trials"] < found["trials"]


def test_gpu_hours_and_real_steps(cli):
    found = estimate(cli, "--gpus", 4)
    assert found["gpu_hours"] == pytest.approx(4 * found["seconds"] / 3600, rel=0.01)
    assert found["peak_memory_bytes"] > 2**30 and found["disk_bytes"] > 1797 * 64
