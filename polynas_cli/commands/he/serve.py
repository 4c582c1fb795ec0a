"""`polynas he serve`."""

from typing import Annotated

from typer import Option

from polynas.errors import InputError
from polynas.he.host import Host
from polynas.he.memory import default_memory_limit
from polynas.he.program import Program
from polynas.he.service.app import UPLOADS, make_app
from polynas.he.service.tokens import Tokens
from polynas.output.terminal import Terminal, progress_bar
from polynas.output.text import command, counted, short_path, size_in_bytes
from polynas_cli.listening import (
    guard_loopback,
    listen,
    serve_until_interrupted,
    tls_from,
    token_for,
    url_of,
    warn_if_open,
)
from polynas_cli.options import (
    Certificate,
    Compiled,
    ListenAddress,
    ListenPort,
    Memory,
    PrivateKey,
    Token,
    Workers,
    bytes_in,
)

_SHARE_FOR_KEYS = 0.3  # of the memory
_CLIENTS = (1, 64)  # by default, the fewest and the most


def main(
    model: Compiled,
    host: ListenAddress = "127.0.0.1",
    port: ListenPort = 8765,
    token: Token = None,
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    memory: Memory = None,
    clients: Annotated[
        int | None, Option(min=1, help="How many clients' keys to hold. Default: by --memory.")
    ] = None,
    queue: Annotated[int, Option(min=1, max=256, help="How many requests may wait or run.")] = 16,
    workers: Workers = None,
) -> None:
    """Server: answer clients over HTTP."""
    asked, tls, terminal = bytes_in(memory), tls_from(certificate, private_key), Terminal()
    terminal.say(f"Starting: reading {short_path(model)}, and encoding its weights.")
    served, tokens = Host(Program.load(model)), Tokens(model)
    limit = default_memory_limit() if asked is None else asked
    fitting = int(_SHARE_FOR_KEYS * limit / served.keys_bytes)
    clients = clients or min(max(fitting, _CLIENTS[0]), _CLIENTS[1])
    if clients > 1 and clients * served.keys_bytes > limit:
        raise InputError(
            f"the keys of {clients} clients take {size_in_bytes(clients * served.keys_bytes)}, and "
            f"the limit is {size_in_bytes(limit)}. Lower --clients, or raise --memory."
        )
    with listen(host, port) as listener:
        if tokens.are_needed:
            terminal.say(f"Only their own tokens admit {counted(len(tokens.names()), 'client')}.")
        else:
            token = token_for(listener, token, terminal)
        warn_if_open(listener, tls, terminal)
        bodies = 2 * (UPLOADS * served.largest_key_file + queue * served.largest_input_file)
        with progress_bar(terminal, "Encoding the weights", logs=False) as show:
            room = limit - clients * served.keys_bytes - bodies
            kept = served.prepare(room, served.plans, workers, show)
        app = make_app(served, tokens, clients=clients, queue=queue, workers=workers, token=token)
        terminal.say(
            f"It may use {size_in_bytes(limit)} (--memory). That holds the keys of "
            f"{counted(clients, 'client')}, at {size_in_bytes(served.keys_bytes)} each, and "
            f"{kept:.0%} of the encoded weights. It encodes any others for each request."
        )
        if not (token or tokens.are_needed):
            guard_loopback(app, host, listener)
        url = url_of(host, listener, tls)
        terminal.say(f"Serving at {url} until Ctrl-C. A client runs:")
        words = ("polynas", "he", "predict", "FILE", "--server", url, "--keys", "keys")
        terminal.say(f"  {command(*words)}")
        serve_until_interrupted(app, listener, tls)
