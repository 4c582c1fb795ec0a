"""Stores what this version writes, for all later ones to open. Run it once for each format version:

    python -m tests.compatibility.freeze tests/compatibility/v4

The run folder records where it was made, so that is a folder that says nothing of your machine.
"""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import torch

import polynas
from tests.compatibility.freeze_extras import freeze_extras
from tests.compatibility.freeze_third import freeze_third
from tests.helpers import POLYNAS, checkpoint_after_an_epoch, training, write

SCRATCH = Path("/tmp/example")
SPACE = """
    name: example
    data: digits
    model:
      blocks: 1
      widths: [4, 4]
      decomposition: {values: [ccp, ncp, pdc]}
      dense: all
      init: torch
      he: true
    train: {epochs: 3, schedule: onecycle}
    baselines: [{name: thin, base: rpolynet18, model: {widths: [8, 4], blocks: 1}}]
    search: {sampler: grid, trials: 2}
"""
IMAGES = torch.linspace(-1, 1, 128).reshape(2, 1, 8, 8)
COMMANDS = (
    "run --space space.yaml --out run --gpus 0",
    "finalize run --models 1 --seeds 1 --epochs 3 --gpus 0",
    "export run --trial 1 --search-weights --out bundle",
    "he compile bundle --out he",
)


def command(words):
    return subprocess.check_output([POLYNAS, *words.split()], text=True)


def freeze(target):
    SCRATCH.mkdir()
    with chdir(SCRATCH):
        write("space.yaml", SPACE)
        for words in COMMANDS:
            command(words)
        checkpoint_after_an_epoch(training(epochs=2), "checkpoint.safetensors")
        shutil.rmtree("mlruns")  # with its copies of the front's bundles
        bundles = sorted(str(file.parent) for file in Path().rglob("config.json"))
        logits = {each: polynas.load_model(each)(IMAGES).tolist() for each in bundles}
        write("logits.json", json.dumps(logits) + "\n")
        for name, write_more in (("extras", freeze_extras), ("third", freeze_third)):
            Path(name).mkdir()
            with chdir(name):
                write_more(command)
    remade = ("mlflow.db*", "mlruns", "*.log", "*.lock", "report.html", "front.*", "kernels")
    shutil.copytree(SCRATCH, target, ignore=shutil.ignore_patterns(*remade))
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
