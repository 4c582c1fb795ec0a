"""What format 1 had no counterpart of. `freeze` writes it into `extras/`, for test_extras.py."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import nn

from polynas import he
from search.study.database import Database
from search.study.folder import RunFolder
from tests.helpers import checkpoint_after_an_epoch, training, write

PROMOTING = """
    name: promoting
    data: {path: scans, image_size: 8}
    model:
      family: {values: [polynet, polynext, monet]}
      widths: [{values: [8, 16]}]
      blocks: 1
      cells: 1
      stacks: 1
      patch: 1
    train: {recipe: fast, epochs: 8, batch_size: 8}
    objectives: [val_f1, params]
    search: {trials: 6, min_epochs: 1}
"""
COMMANDS = (
    "run --space space.yaml --out run --gpus 0",
    "ablate run --key model.widths.0 --seeds 2 --gpus 0",
    "export run --out bundle",
)
FAST = {"recipe": "fast", "epochs": 6}  # so with Muon's state and the weights' average
SERVER = "postgresql://someone@127.0.0.1/studies"  # noted, and never reached
NUMBERS = torch.linspace(-1, 1, 8).reshape(4, 2)


class Square(nn.Linear):
    """It needs so few keys that they can be kept."""

    def forward(self, x):
        return super().forward(x).square()


def freeze_extras(polynas):
    """`polynas` runs a command, and returns what it printed."""
    _write_scans()
    write("space.yaml", PROMOTING)
    for words in COMMANDS:
        polynas(words)
    write("predictions.csv", polynas("predict bundle scans/0.png scans/1.png --csv"))
    checkpoint_after_an_epoch(training(**FAST), "checkpoint.safetensors")
    _write_keys()
    Database.of(folder := RunFolder(Path("remote")), SERVER, "example").note_in(folder)
    with patch.dict(os.environ, POLYNAS_CACHE="cache"):  # alone, so that it holds no decoded images
        polynas("he calibrate --rounds 1")


def _write_scans():
    """Of 16 bits, and far dimmer than that allows, so that a bundle must keep their scale."""
    random, rows = np.random.default_rng(0), ["file,label"]
    Path("scans").mkdir()
    for number in range(40):
        pixels = random.normal(1000 + 40 * (number % 2), 200, (8, 8)).clip(0)
        Image.fromarray(pixels.astype(np.uint16)).save(f"scans/{number}.png")
        rows.append(f"{number}.png,{('dim', 'bright')[number % 2]}")
    write("scans/labels.csv", "\n".join(rows) + "\n")


def _write_keys():
    torch.manual_seed(0)
    he.compile(module := Square(2, 2), NUMBERS).save("he")
    asked = he.Client.keygen("he/client.json", "keys").encrypt(NUMBERS[:1])
    Path("in.ct").write_bytes(asked)
    Path("out.ct").write_bytes(he.Server("he", "keys/public").run(asked))
    write("outputs.json", json.dumps(module(NUMBERS).tolist()) + "\n")
