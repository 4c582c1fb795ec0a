"""Trains polynas-cifar10 and published layouts of its size by one recipe, teacher and time.

The recipe is that of polynas-cifar10. The command continues where it was stopped.
"""

import argparse
import itertools
import json
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch

from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.output.text import compact, mean_and_spread, percent
from workers.checkpoint import Checkpoint
from workers.hardware import training_device
from workers.loop import Training
from workers.pace import pace_of

_OURS = "polynas-cifar10"
# DropBlock only slows a short training, so the rivals go without it, as ours does.
_NETWORKS: dict[str, dict[str, Any]] = {
    _OURS: {},
    "resnet18": {"width_scale": 0.25},
    "rpolynet18": {"width_scale": 0.24, "dropblock": 0},
    "dpolynet18": {"width_scale": 0.31, "dropblock": 0},
}
_REHEARSAL_SECONDS = 20


def _training(name: str, data: str, changes: dict[str, Any], saved: Checkpoint | None) -> Training:
    ours = open_model(_OURS, data, ["data.name=cifar10"]).config
    # The warm-up is a share of the epochs.
    recipe = ours.train.model_dump(mode="json", exclude={"warmup_epochs"}) | changes
    config = {"base": name, "model": _NETWORKS[name], "train": recipe}
    held_out = f"data.val_fraction={ours.data.val_fraction}"
    opened = open_model(config, data, ["data.name=cifar10", held_out])
    dataset = load(opened.task)
    # Nothing is chosen, so nothing is validated, and the teacher may have seen those samples.
    splits = dataset.splits._replace(val=dataset.splits.val[:0])
    return Training(opened.config, Batches(dataset, training_device()), splits, saved=saved)


def epochs_within(minutes: float, name: str, data: str, teacher: str) -> int:
    training = _training(name, data, {"teacher": teacher}, None)
    epoch_seconds = len(training.rows) * pace_of(training, _REHEARSAL_SECONDS).trained_sample
    return max(round(60 * minutes / epoch_seconds), 1)


def train(name: str, data: str, changes: dict[str, Any], file: Path) -> dict[str, Any]:
    training = _training(name, data, changes, Checkpoint.read(file, identity=""))
    while not training.is_finished:
        started = time.process_time()
        epoch = training.run_epoch()
        if training_device().type == "cpu":  # where other programs may share the core
            epoch["seconds"] = time.process_time() - started
        training.checkpoint().save(file)
    seconds = sum(epoch["seconds"] for epoch in training.history)
    return {"epochs": changes["epochs"], "seconds": seconds, **training.bundle(test=True).metrics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="for each training, as a rehearsal forecasts")
    length.add_argument("--epochs", type=int, help="to repeat a result on another machine")
    parser.add_argument("--networks", nargs="+", choices=_NETWORKS, default=list(_NETWORKS))
    parser.add_argument("--teacher", default=_OURS, help="a bundle or a shipped name")
    # The shipped weights began from seed 0, which would favour a pupil of their layout.
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--out", type=Path, default=Path("runs/rivals.jsonl"))
    flags = parser.parse_args()
    torch.set_num_threads(1)
    flags.out.parent.mkdir(parents=True, exist_ok=True)
    flags.out.touch()
    done = {tuple(x["run"]): x for x in map(json.loads, flags.out.read_text().splitlines())}
    setting = (flags.data, flags.teacher, flags.minutes or f"{flags.epochs} epochs")
    for seed, name in itertools.product(flags.seeds, flags.networks):
        if (run := (*setting, name, seed)) not in done:
            # All seeds of a network take the same epochs, though the machine's pace drifts.
            earlier = (each["epochs"] for key, each in done.items() if key[:-1] == run[:-1])
            epochs = next(earlier, flags.epochs)
            epochs = epochs or epochs_within(flags.minutes, name, flags.data, flags.teacher)
            done[run] = {"run": run, "epochs": epochs}
            _append(flags.out, done[run])
        if "seconds" not in done[run]:
            changes = {"teacher": flags.teacher, "epochs": done[run]["epochs"], "seed": seed}
            file = flags.out.with_suffix(f".{sha256(repr(run).encode()).hexdigest()[:8]}.tensors")
            done[run] |= train(name, flags.data, changes, file)
            _append(flags.out, done[run])
            file.unlink()
    for name in flags.networks:
        runs = [done[*setting, name, seed] for seed in flags.seeds]
        costs = ", ".join(f"{compact(runs[0][key])} {key}" for key in ("params", "flops", "epochs"))
        accuracy = percent(*mean_and_spread([each["test_accuracy"] for each in runs]))
        minutes = sum(each["seconds"] for each in runs) / len(runs) / 60
        print(f"{name}: {costs}, test accuracy {accuracy}, {minutes:.1f} min")


def _append(file: Path, line: dict[str, Any]) -> None:
    with file.open("a") as lines:
        print(json.dumps(line), file=lines)


if __name__ == "__main__":
    main()
