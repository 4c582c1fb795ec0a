"""A client for MLflow that calls out to nothing else. Import MLflow only after this."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import FileLock

from polynas.errors import InputError, cause_of
from polynas.files import atomically, cache_root, make_folder
from polynas.output.text import without_password
from search.study.folder import RunFolder
from search.study.sqlite import sqlite_fault

# MLflow reads these on import. The first two stop it calling out.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # it would print the password

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

DEFAULT_URI = "sqlite:///mlflow.db"
SEARCH_TAG = "polynas.search"

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # it warns of every retry


class Subject(NamedTuple):
    """What an experiment in MLflow is about."""

    search_id: str
    name: str
    space: dict[str, Any]
    published_on: tuple[str | None, int] | None = None  # a data set's name and its classes
    folder: RunFolder | None = None  # which has its models
    searched: str | None = None  # for final trainings, the id of their search


def anchored(uri: str) -> str:
    """MLflow remembers stores by address, and a program may search in several folders."""
    return f"sqlite:///{Path('mlflow.db').resolve()}" if uri == DEFAULT_URI else uri


def sqlite_file(uri: str) -> Path | None:
    """None for any other store, and for an address with options."""
    is_plain = uri.startswith("sqlite:///") and "?" not in uri
    return Path(uri.removeprefix("sqlite:///")) if is_plain else None


def damage_of(uri: str) -> str | None:
    if (
        (file := sqlite_file(uri)) is None
        or not file.is_file()
        or not (fault := sqlite_fault(file))
    ):
        return None
    return (
        f"{file} is damaged ({fault}). Move it away, and repeat each search's command, which "
        "rebuilds its runs from its own record."
    )


def connect(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    uri = anchored(uri)
    make_folder(cache_root())
    try:
        # Two processes that create one database at once both fail.
        with FileLock(cache_root() / "mlflow.lock"):
            if (file := sqlite_file(uri)) is not None and not file.exists():
                # It takes seconds to make, and MLflow cannot open one that a crash left half made.
                with atomically(file) as scratch:
                    store = MlflowClient(f"sqlite:///{scratch}")._tracking_client.store
                    store.engine.dispose()  # Windows renames no open file
            return MlflowClient(uri)
    except Exception as error:
        if (damage := damage_of(uri)) is not None:
            raise InputError(damage) from None
        raise InputError(without_password(f"MLflow cannot use {uri}: {cause_of(error)}.")) from None


def latest_experiment(client: "MlflowClient", search_id: str | None) -> "Experiment | None":
    """That search's, or else the newest search's."""
    for experiment in client.search_experiments(order_by=["creation_time DESC"]):
        tag = experiment.tags.get(SEARCH_TAG)
        if tag is not None and search_id in (tag, None) and not tag.endswith("-final"):
            return experiment
    return None
