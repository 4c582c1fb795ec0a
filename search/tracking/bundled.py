"""A bundle as an MLflow model. It is quick to write, and loads wherever polynas is installed."""

from pathlib import Path

import mlflow.pyfunc

import polynas
from polynas.api import open_bundle
from polynas.inference import on_arrays
from search.tracking.served import Served


def write_bundled(bundle: Path, folder: Path) -> None:
    requirements = [f"polynas=={polynas.__version__}"]
    mlflow.pyfunc.save_model(str(folder), __name__, str(bundle), pip_requirements=requirements)


def _load_pyfunc(data: str) -> Served:
    """MLflow calls this by its name. Any of its models may run code, so a builder is trusted."""
    bundle, network = open_bundle(Path(data), trust_builder=True)
    return Served(on_arrays(network), bundle.preprocessing, bundle.classes, bundle.logit_limit)
