"""`polynas he encrypt`."""

from itertools import accumulate
from pathlib import Path

import numpy as np

from polynas.files import write_bytes
from polynas.he.client import Client
from polynas.he.inputs import batch_of
from polynas.output.terminal import Terminal
from polynas.output.text import counted, short_path, size_in_bytes
from polynas_cli.ciphertexts import require_replaceable
from polynas_cli.inputs import Inputs
from polynas_cli.options import CiphertextsOut, FilesToEncrypt, Keys


def main(
    files: FilesToEncrypt,
    keys: Keys,
    out: CiphertextsOut,
) -> None:
    """Client: encrypt inputs."""
    client = Client(keys)
    require_replaceable(out, "encrypted input")
    medium = (client._interface.preprocessing or {}).get("medium", "vector")
    found = Inputs(files, medium).files
    batches = [batch_of(each, client._interface, client._backbone) for each in found]
    write_bytes(out, encrypted := client.encrypt(inputs := np.concatenate(batches)))
    if any(map(Path.is_dir, files)):
        for number, file in zip(accumulate(map(len, batches), initial=0), found, strict=False):
            Terminal().say(f"{number}  {file}")
    size = size_in_bytes(len(encrypted))
    Terminal().say(f"Encrypted {counted(len(inputs), 'input')} to {short_path(out)} ({size}).")
