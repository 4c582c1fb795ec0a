"""`polynas ui`."""

import logging
import socket
from contextlib import suppress
from pathlib import Path

from polynas.errors import InputError
from search.output.terminal import Terminal
from search.output.text import without_password
from search.tracking.client import DEFAULT_URI, connect, latest_experiment, sqlite_file
from search.tracking.server import serve

_HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5100)


def serve_ui(run: Path | None, port: int | None, mlflow: str | None) -> None:
    uri, terminal = mlflow or DEFAULT_URI, Terminal()
    if (file := sqlite_file(uri)) is not None and not file.is_file():
        raise InputError(
            f"there is no {file} here. Run this where the search ran, or give --mlflow."
        )
    page = _page_of(run, uri)
    if uri.startswith("http"):
        terminal.say(f"That server has its own pages: {without_password(uri).rstrip('/')}/{page}")
        return
    with _listener(port) as listener:

        def show_link() -> None:
            terminal.say(f"http://{_HOST}:{listener.getsockname()[1]}/{page}", "bold")
            terminal.say("The + on the search's row shows its trials.")
            terminal.say("For the front, filter by tags.on_front = 'true'. Ctrl-C stops this.")

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        serve(uri, listener, show_link)


def _page_of(run: Path | None, uri: str) -> str:
    search_id = None
    if run is not None:
        from search.study.folder import RunFolder
        from search.study.stored import read_run

        search_id = read_run(RunFolder.at(run)).search_id
    experiment = latest_experiment(connect(uri), search_id)
    if experiment is None and run is not None:
        raise InputError(f"{without_password(uri)} does not have {run}. Give its --mlflow.")
    return (
        ""
        if experiment is None
        else f"#/experiments/{experiment}/runs?workflowType=machine_learning"
    )


def _listener(asked: int | None) -> socket.socket:
    for port in _USUAL_PORTS if asked is None else [asked]:
        with suppress(OSError):
            return socket.create_server((_HOST, port))
    raise InputError(f"port {port} is not free. Choose another with --port.")
