"""Real searches of equal length: the defaults against TPE with no early stopping.

Finished searches are kept in `--out`, so the same command continues, or only draws the plot.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import moocore
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from search.study.folder import RunFolder
from search.study.records import Record
from search.study.stored import read_run

METHODS = {
    "default": [],
    "tpe": ["--set", "search.sampler=tpe", "--set", "search.early_stopping=false"],
}
_LABELS = {"default": "cost-aware, with early stopping", "tpe": "TPE, no stopping"}
_REFERENCE = 1.1


def run_searches(flags: argparse.Namespace, seed: int) -> None:
    """Both at once, on a core each, so that they meet the same machine."""
    command = [sys.executable, "-m", "search.run", "--space", flags.space, "--data", flags.data]
    command += ["--time", f"{flags.minutes}m", "--address", "local", "--set", f"search.seed={seed}"]
    command += ["--mlflow", f"sqlite:///{flags.out.resolve()}/mlflow.db"]
    one_core = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "GPU": 0}'}
    searches = [
        subprocess.Popen([*command, *more, "--out", flags.out / f"{name}-{seed}"], env=one_core)
        for name, more in METHODS.items()
    ]
    if any([search.wait() for search in searches]):  # noqa: C419 (wait for all of them)
        sys.exit("a search failed")


def points_of(records: list[Record]) -> NDArray[np.float64]:
    """Of each complete trial: when it ended in minutes, its accuracy, and its log costs."""
    start = records[0].started
    return np.array(
        [
            (
                (each.history[-1]["time"] - start) / 60,
                each.accuracy,
                *np.log([each.candidate.costs.params, each.candidate.costs.flops]),
            )
            for each in records
            if each.status == "complete"
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default=str(Path(__file__).with_name("real_search.yaml")))
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/real-search"))
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    for seed in range(flags.seeds):
        run_searches(flags, seed)
    report(flags.out, flags.seeds, flags.minutes)


def report(out: Path, seeds: int, minutes: float) -> None:
    runs = {
        name: [read_run(RunFolder.at(out / f"{name}-{seed}")).records for seed in range(seeds)]
        for name in METHODS
    }
    points = {name: [points_of(records) for records in each] for name, each in runs.items()}
    # One box for all searches: from the worst accuracy of any up, and over all their costs.
    pooled = np.vstack([each for by_seed in points.values() for each in by_seed])
    low, span = pooled.min(axis=0), np.ptp(pooled, axis=0)

    def hypervolume(found: NDArray[np.float64]) -> float:
        unit = (found - low) / span
        corner = [0, _REFERENCE, _REFERENCE]
        volume = moocore.hypervolume(np.c_[-unit[:, 1], unit[:, 2:]], corner) if len(found) else 0
        return float(volume) / _REFERENCE**2

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    over_time, fronts = figure.subplots(1, 2)
    times = np.linspace(0, minutes, 121)
    for colour, (name, by_seed) in zip(("C0", "C1"), points.items(), strict=True):
        curves = np.array([[hypervolume(x[x[:, 0] <= t]) for t in times] for x in by_seed])
        over_time.plot(times, curves.T, colour, alpha=0.3, linewidth=1)
        over_time.plot(times, np.median(curves, axis=0), colour, linewidth=2, label=_LABELS[name])
        for found in by_seed:
            by_size = found[np.argsort(found[:, 2])]
            best = 100 * np.maximum.accumulate(by_size[:, 1])
            fronts.step(np.exp(by_size[:, 2]), best, colour, where="post", alpha=0.7)
        summary = {
            "hypervolume": curves[:, -1].round(3).tolist(),
            "trials": [len(records) for records in runs[name]],
            "complete": [len(found) for found in by_seed],
        }
        print(json.dumps({name: summary}))
    over_time.set(xlabel="minutes", ylabel="hypervolume", title="Each seed, and the median")
    over_time.legend(loc="lower right", frameon=False)
    fronts.set(
        xscale="log",
        xlabel="parameters",
        ylabel="validation accuracy (%)",
        title="Best within a size",
    )
    figure.savefig(out / "real-search.png", dpi=110)


if __name__ == "__main__":
    main()
