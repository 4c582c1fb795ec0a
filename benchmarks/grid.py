"""Trains every network of a space in full, and writes a table that `replay.py` reads.

Each epoch is read on the validation samples as a search reads a paused trial. A training that
diverges scores 0 from then on. Run it again to add the rows that the table still lacks.
"""

import argparse
import random
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import torch

from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.dataset import load
from search.space.space import Space
from search.space.survey import points_to_try
from workers.hardware import training_device
from workers.loop import DivergedError, Training


def curve_of(config: Config, batches: Batches) -> dict[str, float | None]:
    epochs = range(1, config.train.epochs + 1)
    training = Training(config, batches, rungs=epochs)
    curve: dict[str, float | None] = {f"accuracy.{epoch}": 0 for epoch in epochs}
    with suppress(DivergedError):
        for epoch in epochs:
            curve[f"accuracy.{epoch}"] = training.run_epoch()["val_accuracy"]
    training.close()
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default="benchmarks/grid.yaml")
    parser.add_argument("--data")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/grid.csv"))
    flags = parser.parse_args()
    torch.set_num_threads(1)
    space = Space.load(flags.space, flags.data)
    batches = Batches(load(space.task), training_device())
    done = len(pd.read_csv(flags.out)) if flags.out.exists() else 0
    for point in list(points_to_try(space, int(space.size), random.Random(0)))[done:]:
        candidate, started = space.candidate_at(point), time.process_time()
        row = {
            **{f"x.{name}": value for name, value in point.items()},
            "cost.params": candidate.costs.params,
            "cost.flops": candidate.costs.flops,
            **curve_of(candidate.config, batches),
            "cpu_seconds": round(time.process_time() - started, 1),
        }
        is_first = not flags.out.exists()
        pd.DataFrame([row]).to_csv(flags.out, mode="a", header=is_first, index=False)


if __name__ == "__main__":
    main()
