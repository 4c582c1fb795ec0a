"""How well inherited accuracy ranks the networks of grid.csv, each of which was trained alone."""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from search import run_search

_KINDS = 6
_BANDS = 12  # of like cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--out", default="runs/inherited")
    flags = parser.parse_args()
    keys = {"search.weights": "shared", "search.kinds": _KINDS, "search.sampler": "grid"}
    trials = run_search("benchmarks/grid.yaml", data=flags.data, set=keys, out=flags.out).trials
    truth = pd.read_csv("benchmarks/grid.csv").rename(columns=lambda x: x.partition(".")[2] or x)
    # Costs and Φ tell the networks apart, however each table writes its keys.
    same = ["params", "flops", "model.decomposition", "model.phi"]
    both = trials[trials.weights.isin(["inherited", "shared"])].merge(truth, on=same)

    def correlation(rows: pd.DataFrame, column: str = "val_accuracy") -> float:
        return float(spearmanr(rows[column], rows["9"])[0])

    both["cost"] = np.log(both.params) + np.log(both.flops)
    bands = [rows for _, rows in both.groupby(pd.qcut(both.cost, _BANDS))]
    print(f"{len(both)} networks: {both.val_accuracy.mean():.1%} cut, {both['9'].mean():.1%} alone")
    for column in ("val_accuracy", "cost"):
        alike = np.mean([correlation(each, column) for each in bands])
        print(f"By {column}: {correlation(both, column):.2f} over all, {alike:.2f} at like cost")


if __name__ == "__main__":
    main()
