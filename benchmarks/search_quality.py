"""Replays a search on a table of known results, and prints its median regret by budget."""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
import optuna

from benchmarks.replay import Replay, Step, StoppingRule, Table
from search.scheduling.proposer import make_optuna_sampler
from search.scheduling.searching import FINISHERS_BEFORE_STOPPING
from search.space.goals import usual_rungs
from search.strategy.curves import Curve
from search.strategy.sampler import CostAwareSampler

METHODS = ("auto", "auto-stopping", "auto-no-stopping", "tpe", "tpe-asha", "nsga2", "gp", "random")
_REDUCTION = 3


def asha(row: int, curves: dict[int, Curve]) -> bool:
    """At epochs 1, 3, 9, …, stop unless among the most accurate third so far, whatever the cost."""
    epoch = len(own := curves[row].accuracies)
    if epoch not in (_REDUCTION**rung for rung in range(epoch)):
        return False
    peers = [each.accuracies[epoch - 1] for each in curves.values() if each.accuracies[epoch - 1 :]]
    return sum(each > own[-1] for each in peers) >= max(len(peers) // _REDUCTION, 1)


def search(table: Table, method: str, seed: int, budget: int, in_flight: int) -> list[Step]:
    ours, rungs = CostAwareSampler(table.template, table.appraise, seed), usual_rungs(table.epochs)

    def is_hopeless(row: int, curves: dict[int, Curve]) -> bool:
        finishers = sum(each.state == "complete" for each in curves.values())
        is_due = finishers >= FINISHERS_BEFORE_STOPPING and len(curves[row].progress) in rungs
        return is_due and ours.is_hopeless(row)

    name = method.partition("-")[0]
    sampler = ours if name == "auto" else make_optuna_sampler(name, seed)
    rules: dict[str, StoppingRule] = {"auto-stopping": is_hopeless, "tpe-asha": asha}
    promotions = rungs if method == "auto" else ()
    replay = Replay(table, sampler, rules.get(method, lambda *_: False), promotions, seed)
    return list(replay.steps(budget * table.epochs, in_flight))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, required=True)
    parser.add_argument("--method", choices=METHODS, default="auto")
    parser.add_argument("--budget", type=int, default=30, help="in full trainings")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, default=1, help="how many")
    parser.add_argument("--in-flight", type=int, default=1, help="trials at once")
    parser.add_argument("--trace", type=Path, help="a CSV file for the first seed's steps")
    flags = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    table = Table(flags.table)
    seeds = range(flags.seed, flags.seed + flags.seeds)
    traces = [search(table, flags.method, seed, flags.budget, flags.in_flight) for seed in seeds]
    if flags.trace is not None:
        with flags.trace.open("w", newline="") as file:
            csv.writer(file).writerows([("row", "epochs"), *traces[0]])
    medians = np.median([table.regrets(trace, flags.budget) for trace in traces], axis=0)
    print(json.dumps({budget: round(regret, 4) for budget, regret in enumerate(medians, start=1)}))


if __name__ == "__main__":
    main()
