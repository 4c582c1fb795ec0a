"""Trains the shared weights that ship as polynas-pretrained, for all of spaces/pretrained.yaml."""

import argparse
from contextlib import closing
from pathlib import Path

from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.output.terminal import Terminal
from polynas_cli.epochs import run_epochs
from search.space.dimensions import all_points
from search.space.space import Space
from workers.hardware import training_device
from workers.sharing.plans import Shares
from workers.starting import shared_weights_of, start_training

_KEYS = {
    "data.val_fraction": 0.01,
    "train.start_from": None,
    "train.batch_size": 512,
    "train.lr": 0.025,
    "train.engine": "torch",
    "train.augment": ["shift", "flip"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--epochs", type=float, default=40)
    parser.add_argument("--seconds", type=float, help="fewer epochs, if they would take longer")
    parser.add_argument("--out", type=Path, default=Path("polynas-pretrained.safetensors"))
    flags = parser.parse_args()
    space = Space.load("spaces/pretrained.yaml", flags.data, _KEYS)
    networks = map(space.candidate_at, all_points(space.template))
    configs = [each.config for each in sorted(networks, key=lambda each: each.costs.flops)]
    plan = Shares([each.to_tree()["model"] for each in configs], flags.epochs, flags.seconds)
    batches, checkpoint = (
        Batches(load(space.task), training_device()),
        flags.out.with_suffix(".part"),
    )
    with closing(start_training(configs[-1], batches, checkpoint, part=plan)) as training:
        run_epochs(training, checkpoint, Terminal())
        shared_weights_of(training)[0].save(flags.out)
    checkpoint.unlink()


if __name__ == "__main__":
    main()
