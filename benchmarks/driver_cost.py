"""What the driver itself takes for a trial, with the real Ray, database and MLflow.

The trials are instant, and the sampler's time is left out.
"""

import argparse
import json
import tempfile
import time
from contextlib import chdir
from typing import Any
from unittest.mock import patch

import psutil

import search
from benchmarks.instant import InstantRunner
from search.scheduling.proposer import Proposer
from search.strategy.curves import Budget

_SPACE = {
    "data": "digits",
    "model": {"blocks": 1, "widths": [{"min": 4, "max": 32}]},
    "train": {"epochs": 1, "lr": {"min": 0.01, "max": 0.3}},
    "search": {"sampler": "random"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--parts", type=int, default=4)
    flags = parser.parse_args()
    propose, sampling, marks = Proposer.propose, 0.0, []

    def timed_propose(proposer: Proposer, budget: Budget) -> Any:
        nonlocal sampling
        started = time.perf_counter()
        marks.append((started - sampling, psutil.Process().memory_info().rss))
        proposal = propose(proposer, budget)
        sampling += time.perf_counter() - started
        return proposal

    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch("search.session.run.make_runner", InstantRunner),
        patch.object(Proposer, "propose", timed_propose),
    ):
        search.run_search(_SPACE, trials=flags.trials, gpus=0, address="local")
    marks, size = marks[10:], (len(marks) - 11) // flags.parts  # past the start of the actors
    for start in range(0, flags.parts * size, size):
        (began, _), (ended, memory) = marks[start], marks[start + size]
        figures = {"seconds_a_trial": round((ended - began) / size, 3), "mib": memory >> 20}
        print(json.dumps({"up_to_trial": start + size + 10, **figures}))


if __name__ == "__main__":
    main()
