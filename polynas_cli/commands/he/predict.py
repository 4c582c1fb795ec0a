"""`polynas he predict`."""

import itertools
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from polynas.he.inputs import batch_of
from polynas.he.service.remote import Remote
from polynas.output.terminal import Terminal, progress_bar
from polynas.output.text import short_path
from polynas_cli.ciphertexts import add_answer, require_within_range
from polynas_cli.inputs import Inputs
from polynas_cli.options import AsCsv, AsJson, FilesToEncrypt, Token, Top
from polynas_cli.predictions import Predictions

_INPUTS_AT_A_TIME = 256


def main(
    files: FilesToEncrypt,
    server: Annotated[str, Option(metavar="URL", help="As `polynas he serve` prints it.")],
    keys: Annotated[
        Path, Option(metavar="KEYS", help="A folder for your keys, made at first use.")
    ],
    token: Token = None,
    ca: Annotated[
        Path | None, Option(metavar="PEM", help="The server's certificate, or its issuer's.")
    ] = None,
    top: Top = 1,
    csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """Client: encrypt, ask a server, and decrypt."""
    found, terminal = Predictions(top, csv, as_json), Terminal(sys.stderr)
    remote = Remote(server, keys, token=token, ca=ca)
    interface, backbone = remote._interface, remote._backbone
    inputs = Inputs(files, (interface.preprocessing or {}).get("medium", "vector"))
    readable = inputs.read_by(lambda file: batch_of(file, interface, backbone))
    named = ((file, each) for file, batch in readable for each in batch)
    first_use = f"This first use makes keys in {short_path(keys)}, and sends the public ones."
    try:
        with progress_bar(terminal, "Asking the server", logs=False) as show:
            while part := list(itertools.islice(named, _INPUTS_AT_A_TIME)):
                if remote._client is None:
                    terminal.say(first_use)
                outputs = remote._outputs(np.array([each for _, each in part]))
                for (file, _), each in zip(part, outputs, strict=True):
                    add_answer(found, file, each, interface, input=len(found.rows))
                    show(min(len(found.rows) / len(inputs.files), 1))
    finally:
        if found.rows:  # also if the server was lost on the way
            found.show()
    inputs.require_all_read()
    require_within_range(found, interface)
