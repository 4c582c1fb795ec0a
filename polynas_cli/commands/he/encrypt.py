"""`polynas he encrypt`."""

from pathlib import Path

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
    inputs = batch_of(found, client._interface, client._backbone)
    write_bytes(out, encrypted := client.encrypt(inputs))
    for number, file in enumerate(found if any(map(Path.is_dir, files)) else ()):
        Terminal().say(f"{number}  {file}" if len(found) == len(inputs) else file)
    size = size_in_bytes(len(encrypted))
    Terminal().say(f"Encrypted {counted(len(inputs), 'input')} to {short_path(out)} ({size}).")
