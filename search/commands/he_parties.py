"""`polynas he keygen`, `encrypt`, `run` and `decrypt`: the client and the server. No torch."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polynas.data.preprocessing import Preprocessing
from polynas.errors import InputError, RunError
from polynas.files import make_folder, write_bytes
from polynas.he.client import PUBLIC_FOLDER, Client
from polynas.he.compiler.maps import Floats
from polynas.he.envelope import Envelope, Kind, read_bytes
from polynas.he.interface import Interface
from polynas.he.server import Server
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
    inputs = np.concatenate([_read_inputs(each, client._interface) for each in files])
    write_bytes(out, encrypted := client.encrypt(inputs))
    size = size_in_bytes(len(encrypted))
    Terminal().say(f"Encrypted {counted(len(inputs), 'input')} to {short_path(out)} ({size}).")


def serve(model: Path, ciphertexts: Path, keys: Path, out: Path, workers: int | None) -> None:
    terminal = Terminal()
    encrypted = read_bytes(ciphertexts)
    Envelope.from_bytes(encrypted, "encrypted input", str(ciphertexts))  # before the slow keys
    _require_replaceable(out, "encrypted result")
    with terminal.status("Loading the keys"):
        server = Server(model, keys)
    with progress_bar(terminal, "Running encrypted") as show:
        result, outcomes = server._run(encrypted, str(ciphertexts), workers, show)
    write_bytes(out, result)
    each = compact(statistics.median(outcome.seconds for outcome in outcomes))
    terminal.say(f"Ran {counted(len(outcomes), 'input')} at {each} s each, into {short_path(out)}.")


def decrypt_file(ciphertexts: Path, keys: Path, *, as_json: bool) -> None:
    client = Client(keys)
    outputs = client._outputs(read_bytes(ciphertexts), str(ciphertexts))
    names = client._interface.class_names
    found = [_prediction(number, each.ravel(), names) for number, each in enumerate(outputs)]
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        rows = [
            (
                str(x["input"]),
                x["class"] if x["logits"] else "(overflowed)",
                percent(x["probability"]),
            )
            for x in found
        ]
        Terminal().print(make_table(("input", "class", "probability"), rows, text=("class",)))
    if lost := sum(each["logits"] is None for each in found):
        raise RunError(
            f"{counted(lost, 'input')} outgrew the compiled range and decrypted to noise. "
            "Compile with data that is more like them."
        )


def _prediction(number: int, logits: Floats, names: Sequence[str] | None) -> dict[str, Any]:
    if np.isnan(logits).any():
        return {"input": number, "class": None, "probability": None, "logits": None}
    best = int(logits.argmax())
    return {
        "input": number,
        "class": names[best] if names else str(best),
        "probability": float(1 / np.exp(logits - logits[best]).sum()),
        "logits": logits.tolist(),
    }


def _read_inputs(file: Path, interface: Interface) -> Floats:
    """An array is taken as the network's input, or a batch of them, already normalised."""
    if file.suffix.lower() != ".npy":
        if interface.preprocessing is None:
            raise InputError(f"the model was not compiled from a bundle. Give {file} as .npy.")
        return Preprocessing.parse(interface.preprocessing).read(str(file))[None]
    try:
        array = np.load(file, allow_pickle=False).astype(float)
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{file} cannot be read as an array of numbers: {error}") from None
    shape = interface.input.shape
    if shape not in (array.shape, array.shape[1:]):
        raise InputError(f"{file} has shape {array.shape}, and the model takes {shape}.")
    return np.asarray(array.reshape(-1, *shape))


def _require_replaceable(out: Path, kind: Kind) -> None:
    """Only an earlier output may be overwritten: a slip must not cost a key or a photo."""
    make_folder(out.parent)
    if out.exists() and (out.is_dir() or out.stat().st_size):
        try:
            Envelope.read(out, kind)
        except InputError:
            raise InputError(f"{out} exists and is no {kind}. Choose another --out.") from None
