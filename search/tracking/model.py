"""A model in MLflow's own format, and its place in MLflow's registry."""

import errno
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from torch import nn

import polynas
from polynas.bundle import CONFIG_FILE, Bundle
from polynas.checksums import sha256_of
from polynas.errors import InputError, RunError, cause_of
from polynas.export import Loaded, example_inputs
from polynas.files import write_text
from polynas.output.text import without_password
from search.tracking.client import connect

# isort: split
import mlflow.pytorch
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import Schema, TensorSpec

_EXPERIMENT = "polynas-models"
_OUR_IMPORT = re.compile(r"from polynas\.([\w.]+) import")
_NEEDS = {
    "all": ("pillow", "pydantic"),
    "image": ("imagecodecs", "pi-heif", "tifffile"),
    "audio": ("scipy", "soundfile"),
    "vector": (),
}


def write_mlflow(bundle: Bundle, network: nn.Module, folder: Path) -> Loaded:
    def any_batch_of(*shape: int) -> Schema:
        return Schema([TensorSpec(np.dtype(np.float32), (-1, *shape))])

    _require_room(network, folder.parent)
    needs = ["torch", *_NEEDS["all"], *_NEEDS[bundle.preprocessing.medium]]
    mlflow.pytorch.save_model(
        network,
        str(folder),
        serialization_format="pt2",
        input_example=example_inputs(bundle, 2).numpy(),
        signature=ModelSignature(
            any_batch_of(*bundle.input_shape), any_batch_of(len(bundle.classes))
        ),
        pip_requirements=[f"{x}=={metadata.version(x).partition('+')[0]}" for x in needs],
        metadata=bundle.to_tree(),
    )
    (folder / CONFIG_FILE).write_text(bundle.to_json())
    model = Model.load(folder)
    model.signature = None  # it could allow files or arrays, but not both
    model.flavors["python_function"] |= {
        # MLflow would choose a GPU if there is one, and then refuse to move a pt2 model to it.
        "config": {"device": "cpu"},
        "code": "code",
        "loader_module": _copy_code(folder / "code"),
    }
    model.save(str(folder / "MLmodel"))
    search_path, sys.dont_write_bytecode, before = list(sys.path), True, sys.dont_write_bytecode
    try:
        loaded = mlflow.pyfunc.load_model(str(folder))
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, before
    return lambda images: loaded.predict(images.numpy())


def _require_room(network: nn.Module, folder: Path) -> None:
    """torch aborts the whole process if the disk fills while it writes."""
    needed = 2 * sum(each.nbytes for each in network.state_dict().values()) + 2**23
    if shutil.disk_usage(folder).free < needed:
        raise OSError(errno.ENOSPC, "the disk is full")


def _copy_code(folder: Path) -> str:
    """Into a package whose name no other version has. Return the module that MLflow loads."""
    root, sources = Path(polynas.__file__).parent, dict[str, str]()
    wanted = ["served"]
    for module in wanted:
        home = Path(__file__).parent if module == "served" else root
        sources[module] = (home / f"{module.replace('.', '/')}.py").read_text("utf-8")
        wanted += set(_OUR_IMPORT.findall(sources[module])).difference(wanted)
    package = f"polynas_{sha256_of(sources)[:12]}"
    for module, source in sources.items():
        file = folder / package / f"{module.replace('.', '/')}.py"
        write_text(file, _OUR_IMPORT.sub(rf"from {package}.\1 import", source))
        file.with_name("__init__.py").touch()
    return f"{package}.served"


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
