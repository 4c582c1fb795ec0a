"""`polynas he run`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.container import Container
from polynas.files import write_bytes
from polynas.he.groups import groups_in
from polynas.he.program import Program
from polynas.he.server import ServerForOneRun
from polynas.output.terminal import Terminal, progress_bar
from polynas.output.text import compact, counted, short_path
from polynas_cli.ciphertexts import require_replaceable
from polynas_cli.options import Ciphertexts, CiphertextsOut, Compiled, Memory, Workers, bytes_in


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
    container, program = Container.read(ciphertexts, "encrypted input"), Program.load(model)
    program._interface.require_own(container, None, str(ciphertexts))
    count = sum(x.inputs for x in groups_in(container, program._interface, str(ciphertexts)))
    require_replaceable(out, "encrypted result")
    with terminal.status("Loading the keys"):
        server = ServerForOneRun(program, keys, memory_limit=limit)
    started = time.monotonic()
    with progress_bar(terminal, "Running encrypted") as show:
        write_bytes(out, server._run(container, str(ciphertexts), workers, show))
    each = compact((time.monotonic() - started) / count)
    terminal.say(f"Ran {counted(count, 'input')} at {each} s each, into {short_path(out)}.")
