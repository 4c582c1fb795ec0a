"""`polynas he serve`."""

from pathlib import Path

from polynas.errors import InputError
from polynas.he.host import Host
from polynas.he.memory import default_memory_limit
from polynas.he.program import Program
from polynas.he.service.app import UPLOADS, make_app
from search.commands.listening import (
    guard_loopback,
    listen,
    serve_until_interrupted,
    token_for,
    url_of,
)
from search.output.terminal import Terminal
from search.output.text import command, counted, size_in_bytes

_SHARE_FOR_KEYS = 0.3  # of the memory
_CLIENTS = (1, 64)  # by default, the fewest and the most


def serve(
    model: Path,
    address: str,
    port: int,
    *,
    token: str | None,
    memory: int | None,
    clients: int | None,
    queue: int,
    workers: int | None,
) -> None:
    terminal, host = Terminal(), Host(Program.load(model))
    memory = default_memory_limit() if memory is None else memory
    fitting = int(_SHARE_FOR_KEYS * memory / host.keys_bytes)
    clients = clients or min(max(fitting, _CLIENTS[0]), _CLIENTS[1])
    if clients > 1 and clients * host.keys_bytes > memory:
        raise InputError(
            f"the keys of {clients} clients take {size_in_bytes(clients * host.keys_bytes)}, and "
            f"the limit is {size_in_bytes(memory)}. Lower --clients, or raise --memory."
        )
    with listen(address, port) as listener:
        token = token_for(listener, token, terminal)
        bodies = 2 * (UPLOADS * host.largest_key_file + queue * host.largest_input_file)
        with terminal.status("Encoding the weights"):
            kept = host.prepare(memory - clients * host.keys_bytes - bodies, workers)
        app = make_app(host, clients=clients, queue=queue, workers=workers, token=token)
        terminal.say(
            f"Within {size_in_bytes(memory)}: keys for {counted(clients, 'client')} at "
            f"{size_in_bytes(host.keys_bytes)} each, and {kept:.0%} of the weights kept encoded."
        )
        if not token:
            guard_loopback(app, address, listener)
        url = url_of(address, listener)
        terminal.say(f"Serving at {url} until Ctrl-C. A client runs:")
        words = ("polynas", "he", "predict", "FILE", "--server", url, "--keys", "keys")
        terminal.say(f"  {command(*words)}")
        serve_until_interrupted(app, listener)
