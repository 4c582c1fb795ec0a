"""`polynas he serve`."""

from typing import Annotated

from typer import Option

from polynas.errors import InputError
from polynas.he.host import Host
from polynas.he.memory import default_memory_limit
from polynas.he.program import Program
from polynas.he.service.app import UPLOADS, make_app
from polynas_cli.listening import guard_loopback, listen, serve_until_interrupted, token_for, url_of
from polynas_cli.options import (
    Compiled,
    ListenAddress,
    ListenPort,
    Memory,
    Token,
    Workers,
    bytes_in,
)
from search.output.terminal import Terminal
from search.output.text import command, counted, size_in_bytes

_SHARE_FOR_KEYS = 0.3  # of the memory
_CLIENTS = (1, 64)  # by default, the fewest and the most


def main(
    model: Compiled,
    host: ListenAddress = "127.0.0.1",
    port: ListenPort = 8765,
    token: Token = None,
    memory: Memory = None,
    clients: Annotated[
        int | None, Option(min=1, help="How many clients' keys to hold. Default: by --memory.")
    ] = None,
    queue: Annotated[int, Option(min=1, max=256, help="How many inputs may wait or run.")] = 16,
    workers: Workers = None,
) -> None:
    """Server: answer clients over HTTP."""
    asked = bytes_in(memory)
    terminal, served = Terminal(), Host(Program.load(model))
    limit = default_memory_limit() if asked is None else asked
    fitting = int(_SHARE_FOR_KEYS * limit / served.keys_bytes)
    clients = clients or min(max(fitting, _CLIENTS[0]), _CLIENTS[1])
    if clients > 1 and clients * served.keys_bytes > limit:
        raise InputError(
            f"the keys of {clients} clients take {size_in_bytes(clients * served.keys_bytes)}, and "
            f"the limit is {size_in_bytes(limit)}. Lower --clients, or raise --memory."
        )
    with listen(host, port) as listener:
        token = token_for(listener, token, terminal)
        bodies = 2 * (UPLOADS * served.largest_key_file + queue * served.largest_input_file)
        with terminal.status("Encoding the weights"):
            kept = served.prepare(limit - clients * served.keys_bytes - bodies, workers)
        app = make_app(served, clients=clients, queue=queue, workers=workers, token=token)
        terminal.say(
            f"Within {size_in_bytes(limit)}: keys for {counted(clients, 'client')} at "
            f"{size_in_bytes(served.keys_bytes)} each, and {kept:.0%} of the weights kept encoded."
        )
        if not token:
            guard_loopback(app, host, listener)
        url = url_of(host, listener)
        terminal.say(f"Serving at {url} until Ctrl-C. A client runs:")
        words = ("polynas", "he", "predict", "FILE", "--server", url, "--keys", "keys")
        terminal.say(f"  {command(*words)}")
        serve_until_interrupted(app, listener)
