"""`polynas ui`."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from polynas.errors import InputError, RunError
from search import mlflow_client
from search.terminal import Terminal
from search.text import without_password

_HOST = "127.0.0.1"
_USUAL_PORTS = range(5000, 5100)
_SECONDS_TO_STOP = 5
# Its defaults start four web workers and a job runner, which take a minute and gigabytes.
_LIGHT = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def serve_ui(run: Path | None, port: int | None, mlflow: str | None) -> None:
    uri, terminal = mlflow or mlflow_client.DEFAULT_URI, Terminal()
    file = Path(uri.removeprefix("sqlite:///"))
    if uri.startswith("sqlite:///") and "?" not in uri and not file.is_file():
        raise InputError(
            f"there is no {file} here. Run this where the search ran, or give --mlflow."
        )
    page = _page_of(run, uri)
    if uri.startswith("http"):
        terminal.say(f"That server has its own pages: {without_password(uri).rstrip('/')}/{page}")
        return
    port = _free_port(port)
    with _server(uri, port) as server:
        terminal.say(f"http://{_HOST}:{port}/{page}", "bold")
        terminal.say("For the front, filter by tags.on_front = 'true'. Ctrl-C stops the server.")
        server.wait()
    raise RunError("MLflow's server has stopped.")


def _page_of(run: Path | None, uri: str) -> str:
    search_id = None
    if run is not None:
        from search.folder import RunFolder
        from search.stored import read_run

        search_id = read_run(RunFolder.at(run)).search_id
    experiment = mlflow_client.latest_experiment(mlflow_client.connect(uri), search_id)
    if experiment is None and run is not None:
        raise InputError(f"{without_password(uri)} does not have {run}. Give its --mlflow.")
    return "" if experiment is None else f"#/experiments/{experiment}/runs"


def _free_port(asked: int | None) -> int:
    for port in _USUAL_PORTS if asked is None else [asked]:
        with suppress(OSError), socket.create_server((_HOST, port)):
            return port
    raise InputError(f"port {port} is not free. Choose another with --port.")


@contextmanager
def _server(uri: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield it once it answers."""
    words = ["server", "--workers", "1", "--host", _HOST, "--port", str(port)]
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *words],
            env=os.environ | _LIGHT | {"MLFLOW_BACKEND_STORE_URI": uri},  # out of `ps`
            stdout=log,
            stderr=log,
            start_new_session=True,  # so that its own children can be ended with it
        )
        signal.signal(signal.SIGHUP, signal.default_int_handler)
        try:
            with Terminal().status("Starting MLflow"):
                while not _is_healthy(port):
                    if server.poll() is not None:
                        log.seek(0)
                        cause = without_password(log.read().strip().rpartition("\n")[2])
                        raise RunError(f"MLflow's server did not start: {cause}")
                    time.sleep(0.2)
            yield server
        finally:
            for how in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(server.pid, how)
                    server.wait(_SECONDS_TO_STOP)


def _is_healthy(port: int) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), without_proxy.open(f"http://{_HOST}:{port}/health", timeout=5):
        return True
    return False
