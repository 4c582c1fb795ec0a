"""`polynas he keygen`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polynas.he.client import PUBLIC_FOLDER, Client
from polynas.output.terminal import Terminal
from polynas.output.text import short_path, size_in_bytes


def main(
    client: Annotated[Path, Argument(metavar="CLIENT", help="A compiled model's client.json.")],
    out: Annotated[Path, Option(metavar="KEYS", help="A new folder.")],
) -> None:
    """Client: make keys. KEYS/public is what the server is given."""
    terminal = Terminal()
    with terminal.status("Making keys"):
        Client.keygen(client, out)
    public = out / PUBLIC_FOLDER
    size = size_in_bytes(sum(each.stat().st_size for each in public.iterdir()))
    terminal.say(f"Give the server {short_path(public)} ({size}), and nothing else from {out}.")
