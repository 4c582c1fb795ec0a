"""`polynas he compile`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.files import claimed, make_folder
from polynas.he.backbone import BACKBONE_FILE
from polynas.he.interface import CLIENT_FILE
from polynas.output.terminal import Terminal
from polynas.output.text import command, compact, short_path
from polynas.shipped import find_weights
from polynas_cli.compiling import compile_bundle, data_for, open_encryptable
from polynas_cli.options import BundleData, BundleFolder, TrustBuilder


def main(
    folder: BundleFolder,
    out: Annotated[Path, Option(metavar="DIR", help="For the server's program and client.json.")],
    data: BundleData = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Record value ranges, choose the parameters, and write the server's program."""
    terminal = Terminal()
    bundle, network = open_encryptable(folder, trust_builder)
    is_shipped = find_weights(folder) != folder
    dataset = None if is_shipped and data is None else data_for(bundle, data, terminal)
    make_folder(out)
    with claimed(out / CLIENT_FILE):
        program = compile_bundle(bundle, network, dataset)
        program.save(out)
    terminal.say(
        f"Depth {program.depth}, ring degree {program.ring_degree}, {program.modulus_bits} modulus "
        f"bits, 128-bit security. About {compact(program.estimated_seconds)} s an input."
    )
    terminal.say(f"It has room for logits up to ±{compact(program.largest_output)}.")
    needs = f"{CLIENT_FILE} and {BACKBONE_FILE}" if bundle.backbone else CLIENT_FILE
    terminal.say(f"Keep {short_path(out)} on the server. Clients need only its {needs}:")
    terminal.say("  " + command("polynas", "he", "serve", out))
