"""`polynas he run`."""

import statistics
from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.container import Container, read_bytes
from polynas.files import write_bytes
from polynas.he.program import Program
from polynas.he.server import Server
from polynas_cli.ciphertexts import require_replaceable
from polynas_cli.options import Ciphertexts, CiphertextsOut, Compiled, Memory, Workers, bytes_in
from search.output.terminal import Terminal, progress_bar
from search.output.text import compact, counted, short_path


def main(
    model: Compiled,
    ciphertexts: Ciphertexts,
    keys: Annotated[Path, Option(metavar="KEYS/public", help="The client's public keys.")],
    out: CiphertextsOut,
    workers: Workers = None,
    memory: Memory = None,
) -> None:
    """Server: run the model on a file of encrypted inputs."""
    terminal, limit = Terminal(), bytes_in(memory)
    encrypted = read_bytes(ciphertexts)
    container = Container.from_bytes(encrypted, "encrypted input", str(ciphertexts))
    program = Program.load(model)
    if len(container.arrays) == program._interface.input.layout.ciphertexts:
        limit = 0  # for one input, keeping the plaintexts would gain nothing
    require_replaceable(out, "encrypted result")
    with terminal.status("Loading the keys and the weights"):
        server = Server(program, keys, memory_limit=limit)
    with progress_bar(terminal, "Running encrypted") as show:
        result, outcomes = server._run(encrypted, str(ciphertexts), workers, show)
    write_bytes(out, result)
    each = compact(statistics.median(outcome.seconds for outcome in outcomes))
    terminal.say(f"Ran {counted(len(outcomes), 'input')} at {each} s each, into {short_path(out)}.")
