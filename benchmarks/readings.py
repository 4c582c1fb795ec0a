"""How well each way of reading a half-trained network ranks it among others at full length."""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import torch
from scipy.stats import spearmanr

from benchmarks.pretend import feasible_draw
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.data.source import Indices
from search.space.space import Space
from workers.loop import Training

_RUNGS = (1, 2, 4)


def _accuracy(training: Training, rows: Indices) -> float:
    return int(training.scorer.answers(rows).hits.sum()) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default=str(Path(__file__).with_name("readings.yaml")))
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--draws", type=int, default=24)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    space, rng = Space.load(flags.space, flags.data), random.Random(0)
    batches = Batches(dataset := load(space.task), torch.device("cpu"))
    readings, finals = defaultdict(list), []
    for _ in range(flags.draws):
        training = Training(feasible_draw(space, rng).config, batches, rungs=_RUNGS)
        while not training.is_finished:
            epoch = training.run_epoch()
            if (number := epoch["epoch"]) in _RUNGS:
                readings[f"settled average at {number}"].append(epoch["val_accuracy"])
                readings[f"average at {number}"].append(_accuracy(training, dataset.splits.val))
                with training._average.set_aside():
                    readings[f"weights at {number}"].append(_accuracy(training, dataset.splits.val))
        finals.append(training.history[-1]["val_accuracy"])
    ranks = {name: round(spearmanr(each, finals).statistic, 2) for name, each in readings.items()}
    print(json.dumps({"finals": finals, "rank_correlations": ranks}))


if __name__ == "__main__":
    main()
