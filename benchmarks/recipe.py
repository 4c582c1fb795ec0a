"""Trains the same networks by the `fast` recipe and by AdamW under one cycle, on validation data.

The two take their epochs in turn on one thread, so the machine's slow spells fall on both.
"""

import argparse
import itertools
import json
import random
from collections.abc import Iterator
from typing import Any

import torch

from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.errors import CombinationError
from polynas.output.text import mean_and_spread
from search.space.space import Space
from workers.hardware import training_device
from workers.loop import DivergedError, Training
from workers.speed import kernels

_CCP = {"decomposition": "ccp", "dropblock": 0, "init": "torch"}
_STRIDED = _CCP | {"stem": "strided", "conv": "separable", "blocks": [1, 2, 2]}
_ENCRYPTED = _CCP | {"he": True, "stem": "small", "phi": "batch", "pool": "none", "alpha": 1}
NETWORKS: dict[str, dict[str, Any]] = {
    "separable": _STRIDED | {"widths": [32, 128, 128], "phi": ["ibn", "batch", "batch"]},
    "narrow": _STRIDED | {"widths": [16, 64, 64], "phi": ["ibn", "batch", "batch"]},
    "encrypted": _ENCRYPTED | {"blocks": [1, 1, 2, 1], "widths": [8, 32, 64, 128]},
    "shallow": _CCP | {"blocks": [1, 1], "widths": [16, 32], "phi": "batch", "alpha": 1},
}
RECIPES: dict[str, dict[str, Any]] = {
    "fast": {"recipe": "fast"},
    "adamw": {
        "optimizer": "adamw",
        "lr": 0.015,
        "schedule": "onecycle",
        "clip_norm": 5,
        "label_smoothing": 0.1,
        "augment": ["flip"],
    },
}


def compare(
    model: dict[str, Any], recipes: list[str], data: str, assignments: list[str]
) -> dict[str, tuple[float | None, float]]:
    """Each recipe's accuracy, or None if it diverged, and its seconds."""
    kernels.library()  # or the first recipe would pay for building it
    trainings = {}
    for name in recipes:
        opened = open_model({"model": model, "train": RECIPES[name]}, data, assignments)
        trainings[name] = Training(opened.config, Batches(load(opened.task), training_device()))
    going = dict(trainings)
    for _ in range(opened.config.train.epochs):
        for name in list(going):
            try:
                going[name].run_epoch()
            except DivergedError:
                del going[name]
    return {
        name: (
            each.history[-1]["val_accuracy"] if name in going else None,
            sum(epoch["seconds"] for epoch in each.history),
        )
        for name, each in trainings.items()
    }


def _flagship_draws() -> Iterator[dict[str, Any]]:
    space, rng = Space.load("spaces/flagship.yaml"), random.Random(0)
    while True:
        try:
            candidate = space.candidate_at(space.pick(lambda each: each.sample(rng)))
        except CombinationError:
            continue
        if space.objection(candidate) is None:
            yield candidate.config.to_tree()["model"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--network", choices=NETWORKS, default="separable")
    parser.add_argument("--draws", type=int, help="of spaces/flagship.yaml, in place of --network")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    flags = parser.parse_args()
    torch.set_num_threads(1)
    drawn = itertools.islice(_flagship_draws(), flags.draws)
    models = drawn if flags.draws else [NETWORKS[flags.network]]
    shared = ["train.epochs=4", "data.train_per_class=2000", "data.val_fraction=0.2", *flags.set]
    results = []
    for model, seed in itertools.product(models, flags.seeds):
        results.append(compare(model, flags.recipes, flags.data, [*shared, f"train.seed={seed}"]))
        print(json.dumps(results[-1]), flush=True)
    for name in flags.recipes:
        accuracies, seconds = zip(*(each[name] for each in results), strict=True)
        finite = [100 * each for each in accuracies if each is not None]
        mean, spread = mean_and_spread(finite) if finite else (0, None)
        print(
            f"{name}: {mean:.2f} ± {spread or 0:.2f}%, {sum(seconds) / len(seconds):.1f} s each, "
            f"{accuracies.count(None)} of {len(results)} diverged"
        )


if __name__ == "__main__":
    main()
