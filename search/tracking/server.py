"""MLflow's own web application, served from this process.

`mlflow ui` starts four web workers and a job runner, which take a minute and gigabytes.
"""

import asyncio
import os
import socket
import sys
import warnings
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import uvicorn
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.types import ASGIApp, Receive, Scope, Send

from search.tracking.client import anchored, connect, latest_experiment
from search.tracking.front_view import PAGE, STYLE, VIEW_TAG, address_of, landing_page

_WHO_IS_LOGGED_IN = "/ajax-api/2.0/mlflow/users/current"  # its pages log an error for a 404


def serve(uri: str, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Until interrupted."""
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=anchored(uri),
        _MLFLOW_SERVER_ARTIFACT_ROOT=str(Path("mlruns").resolve()),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    # There is no login here. Its requests would each try to import one, and trip over each other.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app  # reads those variables
    index = (resources.files("mlflow.server") / "js/build/index.html").read_text("utf-8")

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        responder: ASGIApp = app
        if (path := scope.get("path", "")) == _WHO_IS_LOGGED_IN:
            responder = JSONResponse({})
        elif path == "/":
            responder = HTMLResponse(index.replace("</head>", f"{STYLE}</head>"))
        elif path.startswith(PAGE):
            responder = await asyncio.to_thread(_front_of, uri, path.removeprefix(PAGE))
        await responder(scope, receive, send)

    on_ready()  # the socket is listening already, so an early visitor only waits
    config = uvicorn.Config(answer, log_level="error", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])


def _front_of(uri: str, search_id: str) -> Response:
    if (experiment := latest_experiment(connect(uri), search_id)) is None:
        return PlainTextResponse("This MLflow does not have that search.", 404)
    if VIEW_TAG not in experiment.tags:  # it has not been continued since release 1
        return RedirectResponse(f"/{address_of(experiment.experiment_id, shared=False)}")
    return HTMLResponse(landing_page(experiment.experiment_id, experiment.tags[VIEW_TAG]))
