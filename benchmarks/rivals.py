"""Trains polynas-cifar10 and three published layouts of its size, by one recipe, for one time.

Each finished training is a line of `--out`, so the command continues where it was stopped.
"""

import argparse
import itertools
import json
import time
from pathlib import Path
from typing import Any

import torch

from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.output.text import compact, mean_and_spread, percent
from workers.hardware import training_device
from workers.loop import Training
from workers.pace import pace_of

_OURS = "polynas-cifar10"
# DropBlock only slows a short training, so the rivals go without it, as ours does.
_NETWORKS: dict[str, dict[str, Any]] = {
    _OURS: {"blocks": [1, 3, 6], "widths": [64, 128, 192]},  # as the search chose it
    "resnet18": {"width_scale": 0.25},
    "rpolynet18": {"width_scale": 0.24, "dropblock": 0},
    "dpolynet18": {"width_scale": 0.31, "dropblock": 0},
}
# Its own, so that a change to a baseline's recipe leaves the published comparison repeatable.
_RECIPE: dict[str, Any] = {
    "recipe": "fast",
    "epochs": 64,
    "small_epochs": 36,
    "batch_size": 128,
    "lr": 0.017,
    "weight_decay": 0.03,
    "label_smoothing": 0.2,
    "augment": ["shift", "flip", "randaugment", "erase"],
}
_REHEARSAL_SECONDS = 10


def recipe_for(epochs: int) -> dict[str, Any]:
    share = epochs / _RECIPE["epochs"]
    small_epochs, rate = int(_RECIPE["small_epochs"] * share), round(_RECIPE["lr"] / share**0.5, 3)
    return _RECIPE | {"epochs": epochs, "small_epochs": small_epochs, "lr": rate}


def _training(name: str, data: str, train: dict[str, Any]) -> Training:
    config = {"base": name, "model": _NETWORKS[name], "train": train}
    opened = open_model(config, data, ["data.val_fraction=0.01"])
    return Training(opened.config, Batches(load(opened.task), training_device()))


def epochs_within(seconds: float, name: str, data: str) -> int:
    def epoch_seconds(small_epochs: int) -> float:
        training = _training(name, data, recipe_for(2) | {"small_epochs": small_epochs})
        return len(training.rows) * pace_of(training, _REHEARSAL_SECONDS).trained_sample

    full, small = epoch_seconds(0), epoch_seconds(1)

    def miss(epochs: int) -> float:
        small_epochs: int = recipe_for(epochs)["small_epochs"]
        return abs(epochs * full - small_epochs * (full - small) - seconds)

    return min(range(1, int(seconds / min(full, small)) + 2), key=miss)


def train(name: str, data: str, epochs: int, seed: int) -> dict[str, Any]:
    training = _training(name, data, recipe_for(epochs) | {"seed": seed})
    started = time.process_time()
    while not training.is_finished:
        training.run_epoch()
    seconds = time.process_time() - started
    return {"epochs": epochs, "seconds": seconds, **training.bundle(test=True).metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="for each training, as a rehearsal forecasts")
    length.add_argument("--epochs", type=int, help="to repeat a result on another machine")
    parser.add_argument("--networks", nargs="+", choices=_NETWORKS, default=list(_NETWORKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--out", type=Path, default=Path("runs/rivals.jsonl"))
    flags = parser.parse_args()
    torch.set_num_threads(1)
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    flags.out.touch()
    done = {tuple(x["run"]): x for x in map(json.loads, flags.out.read_text().splitlines())}
    budget = flags.minutes or f"{flags.epochs} epochs"
    for seed, name in itertools.product(flags.seeds, flags.networks):
        if (run := (flags.data, budget, name, seed)) not in done:
            # All seeds of a network take the same epochs, though the machine's pace drifts.
            earlier = (each["epochs"] for key, each in done.items() if key[:-1] == run[:-1])
            epochs = next(earlier, flags.epochs)
            epochs = epochs or epochs_within(60 * flags.minutes, name, flags.data)
            done[run] = {"run": run, **train(name, flags.data, epochs, seed)}
            with flags.out.open("a") as file:
                print(json.dumps(done[run]), file=file)
    for name in flags.networks:
        runs = [done[flags.data, budget, name, seed] for seed in flags.seeds]
        costs = ", ".join(f"{compact(runs[0][key])} {key}" for key in ("params", "flops", "epochs"))
        accuracy = percent(*mean_and_spread([each["test_accuracy"] for each in runs]))
        minutes = sum(each["seconds"] for each in runs) / len(runs) / 60
        print(f"{name}: {costs}, test accuracy {accuracy}, {minutes:.1f} min of one core")


if __name__ == "__main__":
    main()
