"""`polynas he predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.he.inputs import batch_of
from polynas.he.service.remote import Remote
from polynas_cli.ciphertexts import show_answers
from polynas_cli.options import AsJson, FilesToEncrypt, Token
from search.output.terminal import Terminal, progress_bar


def main(
    files: FilesToEncrypt,
    server: Annotated[str, Option(metavar="URL", help="As `polynas he serve` prints it.")],
    keys: Annotated[
        Path, Option(metavar="KEYS", help="A folder for your keys, made at first use.")
    ],
    token: Token = None,
    as_json: AsJson = False,
) -> None:
    """Client: encrypt, ask a server, and decrypt."""
    terminal, remote = Terminal(sys.stderr), Remote(server, keys, token=token)
    # All are read first, so that a bad one costs no keys.
    reading = (remote._interface, remote._backbone)
    inputs = [(file, each) for file in files for each in batch_of(file, *reading)]
    with terminal.status("Making keys"):
        remote._keyed_client()
    found = []
    try:
        with progress_bar(terminal, "Asking the server") as show:
            for number, (file, each) in enumerate(inputs):
                [answer] = remote.classify(each[None])
                found.append({"file": str(file), "input": number, **answer})
                show(len(found) / len(inputs))
    finally:
        if found:  # also if the server was lost on the way
            show_answers(found, remote._interface, as_json)
