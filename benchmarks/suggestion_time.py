"""Times the default sampler's suggestions on a space that already has many trials.

The trials have their real costs and made-up learning curves, since only the time is measured.
"""

import argparse
import json
import random
import statistics
import time

import optuna

from benchmarks.pretend import feasible_draw, pretend_to_train
from search.scheduling.proposer import Proposer
from search.scheduling.scheduler import Proposal
from search.space.space import Space
from search.strategy.curves import Budget
from search.study.records import Record

_SUGGESTIONS = 10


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
            records.append(pretend_to_train(len(records), feasible_draw(space, rng), rng))
        proposer, seconds, observed = Proposer(space, records), [], 0
        for _ in range(1 + _SUGGESTIONS):
            started = time.perf_counter()
            for record in records[observed:]:
                proposer.observe(record, record.curve(space.goals))
            observed, proposal = len(records), proposer.propose(Budget())
            seconds.append(time.perf_counter() - started)
            assert isinstance(proposal, Proposal)
            records.append(pretend_to_train(len(records), proposal.candidate, rng))
        first, *later = seconds
        timings = {
            "first_of_a_launch": first,
            "median": statistics.median(later),
            "slowest": max(later),
        }
        print(json.dumps({"trials": count, **{k: round(x, 2) for k, x in timings.items()}}))


if __name__ == "__main__":
    main()
