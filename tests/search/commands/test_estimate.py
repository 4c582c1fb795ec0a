import json

import pytest

from workers.loop import Pace, Training

CHECK = ("check", "spaces/quickstart.yaml", "--json", "--estimate", "--set", "baselines=[]")
ONE = ("--set", "model={blocks: 1, widths: [4]}", "--set", "search.early_stopping=false")


def estimate(cli, *words):
    done = cli(
        *CHECK,
        *ONE,
        "--set",
        "train={epochs: 10, seed: {min: 0, max: 19}, batch_size: 100}",
        *words,
    )
    assert done.code == 0, done.err
    return json.loads(done.out)


def test_the_time_follows_from_the_pace_and_the_budget(cli, monkeypatch):
    monkeypatch.setattr(Training, "rehearse", lambda *_: Pace(0, 0.01, 0, 0))
    monkeypatch.setattr("search.commands.estimate.usable_cores", lambda: 1)
    monkeypatch.setattr("search.commands.estimate._seconds_to_import_torch", lambda: 2)
    found = estimate(cli, "--gpus", 0, "--set", "search.trials=20")
    assert found["seconds"] == pytest.approx(20 * 10 * 1200 * 0.01, rel=0.03)
    limited = estimate(cli, "--gpus", 0, "--set", "search.trials=20", "--set", "search.time=10m")
    assert (limited["seconds"], limited["trials"], limited["gpu_hours"]) == (600, 4, None)


def test_gpu_hours_and_real_steps(cli):
    found = estimate(cli, "--gpus", 4)
    assert found["gpu_hours"] == pytest.approx(4 * found["seconds"] / 3600, rel=0.01)
    assert found["peak_memory_bytes"] > 2**30 and found["disk_bytes"] > 1797 * 64
