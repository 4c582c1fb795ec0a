"""Copies a trained bundle into weights/, without the paths of the machine that trained it."""

import argparse
from dataclasses import replace
from pathlib import Path

from polynas.api import open_bundle
from polynas.shipped import SHIPPED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("name", help="its baseline's")
    flags = parser.parse_args()
    bundle, network = open_bundle(flags.bundle)
    data, train = bundle.config.data, bundle.config.train
    train = train.changed(teacher=train.teacher and Path(train.teacher).name)
    train = train.with_defaults("compile", "engine")  # which suited that machine
    config = replace(bundle.config, data=data.changed(path=None), train=train)
    origin = bundle.started_from and "an earlier training of this network"
    replace(bundle, config=config, started_from=origin).save(
        SHIPPED / "weights" / flags.name, network
    )


if __name__ == "__main__":
    main()
