"""A model in MLflow's own format, and its place in MLflow's registry."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from polynas.bundle import CONFIG_FILE, Bundle
from polynas.errors import InputError, RunError, cause_of
from polynas.export import Loaded, example_inputs
from search.output.text import without_password
from search.tracking.client import connect

# isort: split
import mlflow.pytorch
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

_EXPERIMENT = "polynas-models"


def write_mlflow(bundle: Bundle, network: nn.Module, folder: Path) -> Loaded:
    def any_batch_of(*shape: int) -> Schema:
        return Schema([TensorSpec(np.dtype(np.float32), (-1, *shape))])

    mlflow.pytorch.save_model(
        network,
        str(folder),
        serialization_format="pt2",
        input_example=example_inputs(bundle, 2).numpy(),
        signature=ModelSignature(
            any_batch_of(*bundle.input_shape), any_batch_of(len(bundle.classes))
        ),
        pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}"],
        metadata=bundle.to_tree(),
    )
    (folder / CONFIG_FILE).write_text(bundle.to_json())
    loaded = mlflow.pyfunc.load_model(str(folder), model_config={"device": "cpu"})
    return lambda images: loaded.predict(images.numpy())


def registry_for(name: str, uri: str) -> MlflowClient:
    if not name.strip() or {"/", ":"} & set(name):
        raise InputError(f"--register {name}: MLflow takes no name that is empty or has / or :.")
    return connect(uri)


def register(client: MlflowClient, folder: Path, name: str) -> str:
    """Upload the model in `folder`, and return the address of its new version."""
    try:
        found = client.get_experiment_by_name(_EXPERIMENT)
        experiment = found.experiment_id if found else client.create_experiment(_EXPERIMENT)
        run = client.create_run(experiment, run_name=name).info
        client.log_artifacts(run.run_id, str(folder), "model")
        client.set_terminated(run.run_id)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        version = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id)
    except MlflowException as error:
        cause = without_password(cause_of(error))
        raise RunError(f"{folder} is written, but MLflow did not register it: {cause}.") from None
    return f"models:/{name}/{version.version}"
