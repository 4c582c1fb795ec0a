"""`polynas he keygen`, `encrypt`, `run`, `decrypt` and `predict`. None needs torch."""

import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polynas.errors import InputError, RunError
from polynas.files import make_folder, write_bytes
from polynas.he.answers import answer_for
from polynas.he.client import PUBLIC_FOLDER, Client
from polynas.he.envelope import Envelope, Kind, read_bytes
from polynas.he.inputs import batch_of
from polynas.he.interface import Interface
from polynas.he.program import Program
from polynas.he.server import Server
from polynas.he.service.remote import Remote
from search.output.terminal import Terminal, make_table, progress_bar
from search.output.text import compact, counted, percent, short_path, size_in_bytes


def make_keys(client_file: Path, out: Path) -> None:
    terminal = Terminal()
    with terminal.status("Making keys"):
        Client.keygen(client_file, out)
    public = out / PUBLIC_FOLDER
    size = size_in_bytes(sum(each.stat().st_size for each in public.iterdir()))
    terminal.say(f"Give the server {short_path(public)} ({size}), and nothing else from {out}.")


def encrypt_files(files: Sequence[Path], keys: Path, out: Path) -> None:
    client = Client(keys)
    _require_replaceable(out, "encrypted input")
    inputs = batch_of(files, client._interface)
    write_bytes(out, encrypted := client.encrypt(inputs))
    size = size_in_bytes(len(encrypted))
    Terminal().say(f"Encrypted {counted(len(inputs), 'input')} to {short_path(out)} ({size}).")


def run_file(
    model: Path, ciphertexts: Path, keys: Path, out: Path, workers: int | None, memory: int | None
) -> None:
    terminal = Terminal()
    encrypted = read_bytes(ciphertexts)
    envelope = Envelope.from_bytes(encrypted, "encrypted input", str(ciphertexts))
    program = Program.load(model)
    if len(envelope.arrays) == program._interface.input.layout.ciphertexts:
        memory = 0  # for one input, keeping the plaintexts would gain nothing
    _require_replaceable(out, "encrypted result")
    with terminal.status("Loading the keys and the weights"):
        server = Server(program, keys, memory_limit=memory)
    with progress_bar(terminal, "Running encrypted") as show:
        result, outcomes = server._run(encrypted, str(ciphertexts), workers, show)
    write_bytes(out, result)
    each = compact(statistics.median(outcome.seconds for outcome in outcomes))
    terminal.say(f"Ran {counted(len(outcomes), 'input')} at {each} s each, into {short_path(out)}.")


def decrypt_file(ciphertexts: Path, keys: Path, *, as_json: bool) -> None:
    client = Client(keys)
    outputs = client._outputs(read_bytes(ciphertexts), str(ciphertexts))
    found = [{"input": n, **answer_for(x, client._interface)} for n, x in enumerate(outputs)]
    _show(found, client._interface, as_json)


def predict_files(
    files: Sequence[Path], server: str, keys: Path, token: str | None, *, as_json: bool
) -> None:
    terminal, remote = Terminal(sys.stderr), Remote(server, keys, token=token)
    # All are read first, so that a bad one costs no keys.
    inputs = [(file, each) for file in files for each in batch_of(file, remote._interface)]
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
            _show(found, remote._interface, as_json)


def _show(found: list[dict[str, Any]], interface: Interface, as_json: bool) -> None:
    lost = sum(each["class"] is None for each in found)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        columns = ("input", "class", "probability", "reason")[: 4 if lost else 3]
        rows = [
            (
                str(x.get("file", x["input"])),
                x["class"] or "(none)",
                percent(x["probability"]),
                x["reason"] or "",
            )[: len(columns)]
            for x in found
        ]
        Terminal().print(make_table(columns, rows, text=("input", "class", "reason")))
    # With a limit, the plain model would have given these no class either.
    if lost and interface.logit_limit is None:
        raise RunError(
            f"{counted(lost, 'input')} outgrew the compiled range and decrypted to noise. "
            "An array must be normalised already. Otherwise, compile with data more like them."
        )


def _require_replaceable(out: Path, kind: Kind) -> None:
    """Only an earlier output may be overwritten: a slip must not cost a key or a photo."""
    make_folder(out.parent)
    if out.exists() and (out.is_dir() or out.stat().st_size):
        try:
            Envelope.read(out, kind)
        except InputError:
            raise InputError(f"{out} exists and is no {kind}. Choose another --out.") from None
