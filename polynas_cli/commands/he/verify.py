"""`polynas he verify`."""

import dataclasses
import json
import sys
from typing import Annotated

from typer import Option

from polynas.backbones import head_of
from polynas.errors import InputError, RunError
from polynas.he.runtime.seal import require_seal
from polynas.he.verification import verify
from polynas.output.terminal import Terminal, progress_bar
from polynas.output.text import compact, counted, size_in_bytes
from polynas_cli.compiling import compile_bundle, data_for, inputs_from, open_encryptable
from polynas_cli.options import (
    AsJson,
    BundleData,
    BundleFolder,
    Memory,
    TrustBuilder,
    Workers,
    bytes_in,
)


def main(
    folder: BundleFolder,
    data: BundleData = None,
    images: Annotated[int, Option(min=1, help="How many test images.")] = 4,
    workers: Workers = None,
    memory: Memory = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Run the whole round trip on test images, and compare with the plain model."""
    limit = bytes_in(memory)
    require_seal()
    terminal = Terminal(sys.stderr if as_json else None)
    bundle, network = open_encryptable(folder, trust_builder)
    dataset = data_for(bundle, data, terminal)
    rows = dataset.splits.test if len(dataset.splits.test) else dataset.splits.val
    if images > len(rows):
        raise InputError(f"--images is {images}, but there are only {len(rows)} to test on.")
    program = compile_bundle(bundle, network, dataset)
    each = compact(program.estimated_seconds)
    terminal.say(f"Making keys, then running {counted(images, 'image')} at about {each} s each")
    with progress_bar(terminal, "Running encrypted") as show:
        inputs = inputs_from(dataset, rows, images)
        found = verify(
            program, head_of(network), inputs, workers=workers, progress=show, memory_limit=limit
        )
    if as_json:
        print(json.dumps(dataclasses.asdict(found), indent=2))
    else:
        for name, value in dataclasses.asdict(found).items():
            shown = f"{value:.3g}" if isinstance(value, float) else value
            terminal.say(f"{name:<18} {size_in_bytes(value) if name.endswith('bytes') else shown}")
    if found.agreement < 1:
        raise RunError("the encrypted and the plain model do not agree on every image.")
