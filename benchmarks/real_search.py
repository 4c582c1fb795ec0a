"""Real searches of equal length: promotion, full-length TPE, and a short search with a finalize.

Each has one worker. Validation chooses each front, and the test split then scores it. Results are
kept in `--out`, so the same command continues, or only draws the plot.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import torch
from matplotlib.figure import Figure

import polynas
from polynas.data.batches import Batches
from polynas.data.dataset import load
from search.scheduling.retraining import spread_of
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.settings import pareto_front, settings_of
from search.study.stored import read_run

_SHORT_EPOCHS = 3
METHODS = {
    "promotion": ["search.min_epochs=2"],
    "tpe": ["search.sampler=tpe", "search.early_stopping=false"],
    "finalize": [f"train.epochs={_SHORT_EPOCHS}"],
}
_SHARE_FOR_SHORT_SEARCH = 0.7  # the rest is about what finalizing its whole front takes
_SECONDS_TO_START = 25
_REFERENCE = 1.1


def run_method(method: str, seed: int, flags: argparse.Namespace) -> dict[str, Any]:
    folder, space = (
        RunFolder.at(flags.out / f"{method}-{seed}"),
        Space.load(flags.space, flags.data),
    )
    began, seconds = time.monotonic(), 60 * flags.minutes

    def polynas_command(*words: object) -> None:
        shared = ("--address", "local", "--mlflow", f"sqlite:///{folder.path}.db")
        one_core = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "GPU": 0}'}
        command = [sys.executable, "-c", "from polynas_cli import main; main()", *words, *shared]
        subprocess.run(list(map(str, command)), env=one_core, check=True)

    share = _SHARE_FOR_SHORT_SEARCH if method == "finalize" else 1
    settings = (f"--set={each}" for each in (*METHODS[method], f"search.seed={seed}"))
    where = ("--space", flags.space, "--data", flags.data, "--out", folder.path)
    polynas_command("run", *where, "--time", share * seconds, *settings)
    records = read_run(folder).records
    front = [x.first for x in pareto_front(settings_of(records), space.goals)]
    if method == "finalize":
        epochs = space.config_at(space.lowest_point()).train.epochs
        left = seconds - (time.monotonic() - began) - _SECONDS_TO_START
        count = _models_that_fill(left * _SHORT_EPOCHS / epochs, front, space)
        polynas_command(
            "finalize", folder.path, "--seeds", 1, "--epochs", epochs, "--models", count
        )
        front = read_run(folder).finals
    minutes = (time.monotonic() - began) / 60
    return {
        "minutes": round(minutes, 1),
        "trials": len(records),
        "front": [
            (
                each.test_score or _test_accuracy(folder.bundle(each.number), space),
                each.candidate.costs.params,
                each.candidate.costs.flops,
            )
            for each in front
            if each.status == "complete"
        ],
    }


def _models_that_fill(seconds: float, front: list[Record], space: Space) -> int:
    def miss(count: int) -> float:
        return abs(seconds - sum(each.seconds for each in spread_of(front, count, space.goals)))

    return min(range(1, len(front) + 1), key=miss)


@torch.no_grad()
def _test_accuracy(bundle: Path, space: Space) -> float:
    network, dataset = polynas.load_model(bundle), load(space.task)
    batches = Batches(dataset, torch.device("cpu")).in_order(dataset.splits.test, 128)
    return sum(int((network(x).argmax(1) == y).sum()) for x, y in batches) / len(
        dataset.splits.test
    )


def report(results: dict[str, list[dict[str, Any]]], median: float, picture: Path) -> None:
    pooled = np.vstack([each["front"] for runs in results.values() for each in runs])
    low, span = np.log(pooled[:, 1:]).min(axis=0), np.ptp(np.log(pooled[:, 1:]), axis=0)
    floors = {"above_the_median": median, "above_the_worst": pooled[:, 0].min()}

    def hypervolume(front: np.ndarray, floor: float) -> float:
        """In points of accuracy above `floor`, as the mean over all budgets."""
        points = np.c_[-100 * front[:, 0], (np.log(front[:, 1:]) - low) / span]
        volume = moocore.hypervolume(points, [-100 * floor, _REFERENCE, _REFERENCE])
        return round(float(volume) / _REFERENCE**2, 2)

    print(json.dumps(floors))
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for colour, (method, runs) in enumerate(results.items()):
        fronts = [np.array(each["front"]) for each in runs]
        figures = {name: [hypervolume(x, floor) for x in fronts] for name, floor in floors.items()}
        figures |= {name: [each[name] for each in runs] for name in ("minutes", "trials")}
        print(json.dumps({method: figures | {"best": [x[:, 0].max() for x in fronts]}}))
        for seed, front in enumerate(fronts):
            for column, panel in enumerate(panels, start=1):
                accuracy, cost = front[np.argsort(front[:, column])][:, [0, column]].T
                best = 100 * np.maximum.accumulate(np.append(accuracy, 0))
                costs, label = np.append(cost, pooled[:, column].max()), None if seed else method
                panel.step(costs, best, f"C{colour}", where="post", alpha=0.7, label=label)
    panels[0].set(xscale="log", xlabel="parameters", ylabel="best test accuracy within (%)")
    panels[1].set(xscale="log", xlabel="FLOPs")
    panels[1].tick_params(which="minor", labelbottom=False)
    panels[1].legend(loc="lower right", frameon=False)
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default=str(Path(__file__).with_name("real_search.yaml")))
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--median", type=float, default=0.58, help="accuracy of a random draw")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--out", type=Path, default=Path("runs/real-search"))
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[dict[str, Any]]] = {}
    for seed in flags.seeds:
        for method in flags.methods:
            if not (file := flags.out / f"{method}-{seed}.json").exists():
                file.write_text(json.dumps(run_method(method, seed, flags)))
            results.setdefault(method, []).append(json.loads(file.read_text()))
    report(results, flags.median, flags.out / "real-search.png")


if __name__ == "__main__":
    main()
