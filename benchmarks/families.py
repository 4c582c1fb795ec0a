"""Trains the three polynomial families at two matched sizes, by one recipe, on one thread.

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
from workers.speed import kernels

_POLYNET = {"stem": "strided", "blocks": [1, 2, 2], "conv": "separable", "dropblock": 0}
_LAYOUTS: dict[str, dict[str, Any]] = {
    "polynet": _POLYNET | {"init": "torch", "phi": ["ibn", "batch", "batch"]},
    "polynext": {"stem": "strided", "cells": 1, "stacks": 2},
    "monet": {"patch": 1, "blocks": 1},
}
_WIDTHS = {
    "small": {"polynet": [32, 48, 72], "polynext": [16, 32, 48], "monet": [16, 32, 48]},
    "large": {"polynet": [56, 96, 144], "polynext": [32, 64, 96], "monet": [32, 64, 96]},
}


def train(family: str, size: str, data: str, assignments: list[str]) -> dict[str, Any]:
    model = {"family": family, "widths": _WIDTHS[size][family], **_LAYOUTS[family]}
    opened = open_model({"model": model, "train": {"recipe": "fast"}}, data, assignments)
    training = Training(opened.config, Batches(load(opened.task), training_device()))
    started = time.process_time()
    while not training.is_finished:
        training.run_epoch()
    return {"seconds": time.process_time() - started, **training.bundle(test=True).metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--sizes", nargs="+", choices=_WIDTHS, default=list(_WIDTHS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--out", type=Path, default=Path("runs/families.jsonl"))
    flags = parser.parse_args()
    torch.set_num_threads(1)
    kernels.library()  # or the first family would pay for building it
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    flags.out.touch()
    done = {tuple(x["run"]): x for x in map(json.loads, flags.out.read_text().splitlines())}
    for size, seed, family in itertools.product(flags.sizes, flags.seeds, _LAYOUTS):
        if (run := (flags.data, flags.epochs, size, family, seed)) not in done:
            keys = [f"train.epochs={flags.epochs}", f"train.seed={seed}"]
            done[run] = {"run": run, **train(family, size, flags.data, keys)}
            with flags.out.open("a") as file:
                print(json.dumps(done[run]), file=file)
    for size, family in itertools.product(flags.sizes, _LAYOUTS):
        runs = [done[flags.data, flags.epochs, size, family, seed] for seed in flags.seeds]
        costs = ", ".join(f"{compact(runs[0][key])} {key}" for key in ("params", "flops"))
        accuracy = percent(*mean_and_spread([each["test_accuracy"] for each in runs]))
        seconds = sum(each["seconds"] for each in runs) / len(runs)
        print(f"{size} {family}: {costs}, test accuracy {accuracy}, {seconds:.0f} s of one core")


if __name__ == "__main__":
    main()
