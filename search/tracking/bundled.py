"""A bundle as an MLflow model. It is quick to write, and loads wherever polynas is installed."""

from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import torch
from numpy.typing import NDArray

import polynas
from polynas.api import open_bundle
from search.tracking.served import Served


def write_bundled(bundle: Path, folder: Path) -> None:
    requirements = [f"polynas=={polynas.__version__}"]
    mlflow.pyfunc.save_model(str(folder), __name__, str(bundle), pip_requirements=requirements)


def _load_pyfunc(data: str) -> Served:
    """MLflow calls this by its name. Any of its models may run code, so a builder is trusted."""
    bundle, network = open_bundle(Path(data), trust_builder=True)

    @torch.no_grad()
    def logits(inputs: NDArray[np.float32]) -> Any:
        return network(torch.from_numpy(inputs)).numpy()

    return Served(logits, bundle.preprocessing, bundle.classes, bundle.logit_limit)
