"""Scores bundles on their own data's images, spoilt in ways that they were not trained on."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from polynas.api import open_bundle, task_for
from polynas.data.dataset import load
from polynas.data.preprocessing import Preprocessing
from polynas.data.source import Indices, Pixels
from polynas.inference import BATCH_SIZE, logits_of


def spoilt(clean: Pixels) -> Iterator[tuple[str, Pixels]]:
    random, levels = np.random.default_rng(0), clean.astype(float)
    rows, columns = np.indices(clean.shape[1:3])[..., None]
    inside = np.minimum(np.minimum(rows, rows[::-1]), np.minimum(columns, columns[:, ::-1])) >= 2
    kinds = {
        "clean": levels,
        "three black rows": np.where(rows < 3, 0, levels),
        "white frame": np.where(inside, levels, 255),
        "white stripes": np.where(columns % 6 == 0, 255, levels),
        "black stripes": np.where(rows % 4 == 0, 0, levels),
        "contrast × 2.5": (levels - 128) * 2.5 + 128,
        "contrast × 0.4": (levels - 128) * 0.4 + 128,
        "noise": random.normal(levels, 30),
        "specks": np.where(random.random((*clean.shape[:3], 1)) < 0.03, 255, levels),
    }
    for name, pictures in kinds.items():
        yield name, pictures.clip(0, 255).round().astype(np.uint8)


def shares(
    network: nn.Module, steps: Preprocessing, limit: float | None, pictures: Pixels, truth: Indices
) -> list[float]:
    """Right; with no class; wrong at 99% or more."""
    batches = np.array_split(pictures, -(-len(pictures) // BATCH_SIZE))
    logits = torch.cat([logits_of(network, list(map(steps.normalised, x))) for x in batches])
    has_class = logits.abs().amax(dim=1) <= (limit or torch.finfo().max)
    is_right, is_sure = (
        logits.argmax(dim=1) == torch.tensor(truth),
        logits.softmax(1).amax(1) >= 0.99,
    )
    found = (has_class & is_right, ~has_class, has_class & ~is_right & is_sure)
    return [float(each.float().mean()) for each in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--unguarded", action="store_true", help="as with data.guard=false")
    flags = parser.parse_args()
    bundle, network = open_bundle(flags.bundle)
    steps, limit = bundle.preprocessing, bundle.logit_limit
    if flags.unguarded:
        steps, limit = steps.changed(usual=None), None
    dataset = load(task_for(bundle, None))
    rows = np.random.default_rng(0).permutation(getattr(dataset.splits, flags.split))[
        : flags.images
    ]
    clean = np.stack(list(map(steps.cropped, dataset.decoded.read(rows))))
    print(f"{'':18}{'right':>9}{'no class':>9}{'sure, wrong':>12}")
    table = {}
    for name, pictures in spoilt(clean):
        table[name] = shares(network, steps, limit, pictures, dataset.decoded.labels[rows])
    table["mean of the spoilt"] = np.mean(list(table.values())[1:], axis=0).tolist()
    for name, (right, withheld, wrong) in table.items():
        print(f"{name:18}{right:9.2%}{withheld:9.2%}{wrong:12.2%}")


if __name__ == "__main__":
    main()
