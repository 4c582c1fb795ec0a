"""Times the product's training against a plain script's, turn and turn about.

Each has a process of its own with one thread, as a trial has, so that the product's settings for
its process do not help the baseline. A turn is a short epoch, and the figures are medians.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import torch

from benchmarks.plain import PlainTraining
from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.data.splits import Splits
from workers.hardware import training_device, uses_bf16
from workers.loop import Training

CASES: dict[str, Any] = {
    "small": {"model": {"blocks": [1, 1, 1, 1], "widths": [16, 32, 64, 128]}},
    "rpolynet18": "rpolynet18",
    "dpolynet18": "dpolynet18",
    "polynas-small": "polynas-small",
    "polynas-tiny": "polynas-tiny",
}
# In a turn; the others have one. A GPU's turn is a whole epoch.
_CPU_STEPS = {"small": 8, "polynas-small": 4, "polynas-tiny": 24}
_WARM_UP_TURNS = 2
_PASSES = 3  # forward, and backward to the inputs and to the weights

_run_epoch: Callable[[], Any]  # each process's own


def _prepare(case: str, data: str, assignments: list[str], side: str) -> tuple[int, int]:
    """Return the images in a turn, and the multiply-adds that each takes."""
    global _run_epoch
    torch.set_num_threads(1)
    # A small rate, so that no turn is spent on a diverged network.
    opened = open_model(CASES[case], data, ["train.lr=0.01", "train.clip_norm=none", *assignments])
    dataset, device, batch_size = (
        load(opened.task),
        training_device(),
        opened.config.train.batch_size,
    )
    rows = dataset.splits.train
    steps = len(rows) // batch_size if device.type == "cuda" else _CPU_STEPS.get(case, 1)
    rows = rows[: steps * batch_size]
    if side == "plain":
        _run_epoch = PlainTraining(opened, dataset, rows, device).run_epoch
    else:
        only_training = Splits(rows, rows[:0], rows[:0])
        _run_epoch = Training(opened.config, Batches(dataset, device), only_training).run_epoch
    return len(rows), _PASSES * opened.costs.flops


def _timed_turn() -> float:
    started = time.perf_counter()
    _run_epoch()  # it ends by reading the loss, so a GPU has finished too
    return time.perf_counter() - started


def _peak_multiply_adds() -> float:
    """A second, in a large matrix product at the precision that training uses."""
    device, fastest = training_device(), math.inf
    size = 8192 if device.type == "cuda" else 2048
    dtype = torch.bfloat16 if uses_bf16("auto", device) else torch.float32
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    for _ in range(5):
        started = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        fastest = min(fastest, time.perf_counter() - started)
    return size**3 / fastest


def measure(case: str, data: str, assignments: list[str], turns: int) -> dict[str, float]:
    spawn = multiprocessing.get_context("spawn")
    sides = ("ours", "plain")
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in sides]
        ready = [
            pool.submit(_prepare, case, data, assignments, side)
            for pool, side in zip(pools, sides, strict=True)
        ]
        (images, work), *_ = [each.result() for each in ready]
        timings = [
            [each.submit(_timed_turn).result() for each in pools]
            for _ in range(_WARM_UP_TURNS + turns)
        ][_WARM_UP_TURNS:]
        peak = pools[0].submit(_peak_multiply_adds).result()
    rates = [images / statistics.median(each) for each in zip(*timings, strict=True)]

    return {
        "images_per_second": round(rates[0], 1),
        "baseline_images_per_second": round(rates[1], 1),
        # Of each turn's own ratio, which cancels the machine's slow spells.
        "speedup": round(statistics.median(plain / ours for ours, plain in timings), 2),
        "share_of_peak": round(rates[0] * work / peak, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    results = {}
    for case in flags.cases:
        found = results[case] = measure(case, flags.data, flags.set, flags.turns)
        if not flags.json:
            print(f"{case:<13}", "  ".join(f"{k} {x:g}" for k, x in found.items()), flush=True)
    if flags.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
