"""Times the default sampler's suggestions on a space that already has many trials.

The trials have their real costs and made-up learning curves, since only the time is measured.
"""

import argparse
import json
import math
import random
import statistics
import time

import optuna

from search.proposer import Proposer
from search.records import Record
from search.space.space import Candidate, Space
from workers.results import Epoch

_SUGGESTIONS = 10


def pretend_to_train(number: int, candidate: Candidate, rng: random.Random) -> Record:
    epochs = candidate.config.train.epochs
    final = min(0.7 + 0.015 * math.log(candidate.costs.params) + rng.gauss(0, 0.01), 1)
    reached = epochs if rng.random() < 0.3 else rng.randint(1, epochs)
    history = tuple(
        Epoch(
            epoch=n,
            train_loss=1,
            val_accuracy=final * n / (n + 2),
            lr=0,
            seconds=rng.uniform(1, 2),
            time=0,
        )
        for n in range(1, reached + 1)
    )
    return Record(number, candidate, 0, {}, "complete" if reached == epochs else "stopped", history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default="spaces/rpoly.yaml")
    parser.add_argument("--trials", type=int, nargs="+", default=[200, 2000])
    flags = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space, rng = Space.load(flags.space), random.Random(0)
    records: list[Record] = []
    for count in flags.trials:
        while len(records) < count:
            candidate = space.candidate_at(space.pick(lambda dimension: dimension.sample(rng)))
            if space.objection(candidate) is None:
                records.append(pretend_to_train(len(records), candidate, rng))
        proposer, seconds = Proposer(space, records), []
        for _ in range(1 + _SUGGESTIONS):
            started = time.perf_counter()
            proposal = proposer.propose()
            seconds.append(time.perf_counter() - started)
            assert proposal is not None
            records.append(pretend_to_train(len(records), proposal.candidate, rng))
            proposer.observe(records[-1])
        first, *later = seconds
        timings = {
            "first_of_a_launch": first,
            "median": statistics.median(later),
            "slowest": max(later),
        }
        print(json.dumps({"trials": count, **{k: round(x, 2) for k, x in timings.items()}}))


if __name__ == "__main__":
    main()
