"""What formats 1 and 2 had no counterpart of. `freeze` writes it into `third/`."""

import shutil
from pathlib import Path

import numpy as np

from polynas import he
from polynas.he.service.tokens import Tokens
from tests.compatibility.freeze_extras import NUMBERS
from tests.helpers import BACKBONE, image_folder, write

SHARING = """
    name: sharing
    data: digits
    model:
      decomposition: ccp
      blocks: {min: 1, max: 2}
      widths: [{values: [4, 8]}, 8]
      init: torch
    train: {recipe: fast, epochs: 2, teacher: ../bundle}
    constraints: {params: {max: 9k}}
    search: {weights: shared, trials: 3}
"""
HEAD = f"""
    data: {{path: manifest.csv, backbone: {BACKBONE}, image_size: 32}}
    model: {{family: head, rank: 2}}
    train: {{epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}}
"""
VECTORS = """
    data: vectors.npz
    model: {family: head, rank: 2}
    train: {epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}
"""
FEATURES = np.linspace(-1, 1, 40, dtype=np.float32)[:, None] * np.float32([0.001, 1, 1000])
BUILDER = """
    from torch import nn

    def build(input_shape, num_classes):
        layers = [nn.Conv2d(3, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(2, 2, 1), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(18, num_classes))
"""
CONVERTED = """
    data: {path: photos, image_size: 8}
    model: {family: "frozen_relu:build", he: true, he_activations: [poly, none]}
    train: {epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}
"""
COMMANDS = (
    "run --space space.yaml --out run --gpus 0",
    "data photos --manifest manifest.csv",
    "train head.yaml --out head",
    "train converted.yaml --out converted",
    "train vectors.yaml --out vectors",
    "he compile vectors --out vectors-server",
)
BUNDLES = ("head", "converted")
GROUP = NUMBERS.repeat(4, 1)  # enough inputs to share their ciphertexts


def freeze_third(polynas):
    """It uses the compiled model and the keys in `extras/`."""
    image_folder("photos", count=12)
    np.savez("vectors.npz", x=FEATURES, y=np.arange(40) // 20)
    files = {"space": SHARING, "head": HEAD, "converted": CONVERTED, "vectors": VECTORS}
    for name, text in files.items():
        write(f"{name}.yaml", text)
    write("frozen_relu.py", BUILDER)
    for words in COMMANDS:
        polynas(words)
    for name in BUNDLES:
        write(f"{name}.csv", polynas(f"predict {name} photos --csv --trust-builder"))
    shutil.rmtree("__pycache__", ignore_errors=True)
    Path("group.ct").write_bytes(he.Client("../extras/keys").encrypt(GROUP))
    write("token.txt", Tokens(Path()).issue("customer"))
