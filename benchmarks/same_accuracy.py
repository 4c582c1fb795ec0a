"""Trains one short recipe with the product and with a plain float32 script, over several seeds."""

import argparse
import json

import torch

from benchmarks.plain import PlainTraining
from benchmarks.throughput import CASES
from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.output.text import mean_and_spread
from workers.hardware import training_device
from workers.loop import Training

_RECIPE = [
    "data.train_per_class=500",
    "data.val_fraction=0.04",
    "train.epochs=4",
    "train.batch_size=32",
    "train.schedule=onecycle",
    "train.clip_norm=5",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    torch.set_num_threads(1)
    accuracies: dict[str, list[float | None]] = {"product": [], "plain": []}
    for seed in flags.seeds:
        opened = open_model(CASES["small"], flags.data, [*_RECIPE, f"train.seed={seed}"])
        dataset, device = load(opened.task), training_device()
        ours = Training(opened.config, Batches(dataset, device))
        plain = PlainTraining(opened, dataset, ours.rows, device)
        for _ in range(opened.config.train.epochs):
            ours.run_epoch()
            plain.run_epoch()
        accuracies["product"].append(ours.history[-1]["val_accuracy"])
        accuracies["plain"].append(plain.accuracy(dataset.splits.val))
    for name, each in accuracies.items():
        mean, spread = mean_and_spread(each)
        print(json.dumps({"training": name, "mean": mean, "spread": spread, "seeds": each}))


if __name__ == "__main__":
    main()
