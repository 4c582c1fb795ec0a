"""Shared weights against the best search with own weights, at equal time and at three times that.

Validation chooses each front, and the test split then scores it. Searches are kept in `--out`, so
the same command continues.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import moocore
import numpy as np
from numpy.typing import NDArray

from polynas.api import open_bundle
from polynas.data.dataset import load
from polynas.inference import evaluate
from search.report.data import ReportData
from search.study.folder import RunFolder
from search.study.records import log_costs
from search.study.stored import read_run

Front = NDArray[np.float64]  # a row for each model: its test accuracy, and its log costs

_METHODS = (("own", 1), ("own", 3), ("shared", 1))  # with the multiple of the time
_MARGIN = 1.1
_BUDGETS = (50_000, 150_000)


def searched(weights: str, seed: int, minutes: int, flags: argparse.Namespace) -> Path:
    """A longer search continues the shorter one, of which a copy is kept."""
    live = flags.out / f"{weights}-{seed}"
    if not (kept := Path(f"{live}-at{minutes}")).exists():
        keys = (*flags.set, f"search.seed={seed}", f"search.weights={weights}")
        command = [sys.executable, "-m", "search.run", "--space", flags.space, "--out", str(live)]
        command += ["--time", f"{minutes}m", "--mlflow", f"sqlite:///{live}.db", "--address=local"]
        subprocess.run(
            [*command, f"--data={flags.data}", *(f"--set={x}" for x in keys)], check=True
        )
        shutil.copytree(live, kept)
    return kept


def tested_front(path: Path) -> Front:
    if not (file := path / "tested.json").exists():
        run = read_run(folder := RunFolder.at(path))
        dataset, data, rows = load(run.space(None).task), ReportData.of(run), []
        for each in data.front:
            bundle, network = open_bundle(folder.bundle(each.number))
            answers = evaluate(
                bundle, network, dataset, dataset.splits.test, lambda _: None
            ).answers
            accuracy = float((answers.truth == answers.predicted).mean())
            rows.append((accuracy, *log_costs(each.metrics, data.goals)))
        file.write_text(json.dumps(rows))
    return np.array(json.loads(file.read_text()))


def show(fronts: dict[str, list[Front]], floor: float) -> None:
    """The score is the best accuracy within a budget, as the mean over all budgets."""
    pooled = np.vstack([each for some in fronts.values() for each in some if len(each)])[:, 1:]
    low, span = pooled.min(axis=0), np.ptp(pooled, axis=0)

    def score(front: Front) -> float:
        if not len(front):
            return 100 * floor
        points = np.c_[-front[:, 0], (front[:, 1:] - low) / span]
        volume = moocore.hypervolume(points, [-floor, *[_MARGIN] * len(low)])
        return float(100 * (floor + volume / _MARGIN ** len(low)))

    def summary(values: list[float]) -> str:
        spread = f" ± {statistics.stdev(values):.1f}" if values[1:] else ""
        return f"{statistics.mean(values):.1f}{spread}"

    for method, some in fronts.items():
        best = [100 * each[:, 0].max() if len(each) else 0 for each in some]
        sizes = [len(each) for each in some]
        for limit in _BUDGETS:
            within = [100 * x[x[:, 1] <= np.log(limit), 0].max(initial=0) for x in some]
            print(f"{method}: {summary(within)} within {limit:,} of the first cost")
        print(f"{method}: score {summary(list(map(score, some)))}, best {summary(best)}, {sizes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default=str(Path(__file__).with_suffix(".yaml")))
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--floor", type=float, default=0.5, help="where no model fits a budget")
    parser.add_argument("--out", type=Path, default=Path("runs/sharing"))
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    fronts: dict[str, list[Front]] = {}
    for seed in flags.seeds:
        for weights, times in _METHODS:
            run = searched(weights, seed, minutes := times * flags.minutes, flags)
            fronts.setdefault(f"{weights}, {minutes} minutes", []).append(tested_front(run))
    show(fronts, flags.floor)


if __name__ == "__main__":
    main()
