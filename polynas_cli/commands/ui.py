"""`polynas ui`."""

import logging
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polynas.errors import InputError
from polynas.output.terminal import Terminal
from polynas.output.text import without_password
from polynas_cli.options import Mlflow
from search.tracking.client import (
    DEFAULT_URI,
    SEARCH_TAG,
    connect,
    damage_of,
    latest_experiment,
    sqlite_file,
)
from search.tracking.front_view import PAGE, address_of
from search.tracking.server import serve

_HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5100)


def main(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="The search to link to. Default: the latest.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 5000.")
    ] = None,
    mlflow: Mlflow = None,
) -> None:
    """Serve MLflow's pages on this machine, and print the link to a search."""
    uri, terminal = mlflow or DEFAULT_URI, Terminal()
    if (file := sqlite_file(uri)) is not None and not file.is_file():
        raise InputError(
            f"there is no {file} here. Run this where the search ran, or give --mlflow."
        )
    if (damage := damage_of(uri)) is not None:
        raise InputError(damage)
    search_id, experiment = _search_in(run, uri)
    if uri.startswith("http"):
        page = address_of(experiment, shared=True) if experiment else ""
        terminal.say(f"That server has its own pages: {without_password(uri).rstrip('/')}/{page}")
        return
    with _listener(port) as listener:

        def show_link() -> None:
            page = PAGE + search_id if search_id else "/"
            terminal.say(f"http://{_HOST}:{listener.getsockname()[1]}{page}", "bold")
            terminal.say("The front is blue, and the baselines are orange. Ctrl-C stops this.")

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        serve(uri, listener, show_link)


def _search_in(run: Path | None, uri: str) -> tuple[str, str]:
    """Its own id and its experiment's, which are empty if MLflow has no search."""
    search_id = None
    if run is not None:
        from search.study.folder import RunFolder
        from search.study.stored import read_run

        search_id = read_run(RunFolder.at(run)).search_id
    experiment = latest_experiment(connect(uri), search_id)
    if experiment is None and run is not None:
        raise InputError(f"{without_password(uri)} does not have {run}. Give its --mlflow.")
    return (
        ("", "") if experiment is None else (experiment.tags[SEARCH_TAG], experiment.experiment_id)
    )


def _listener(asked: int | None) -> socket.socket:
    for port in _USUAL_PORTS if asked is None else [asked]:
        with suppress(OSError):
            return socket.create_server((_HOST, port))
    raise InputError(f"port {port} is not free. Choose another with --port.")
