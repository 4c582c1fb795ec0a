"""What an exported MLflow model runs. It carries a copy of this, and of all that it imports."""

import base64
import binascii
import json
from pathlib import Path
from typing import Any

import mlflow.pytorch
import numpy as np
from mlflow.exceptions import MlflowException
from numpy.typing import NDArray

from polynas.classifier import Classifier
from polynas.data.preprocessing import Preprocessing
from polynas.data.source import InMemory
from polynas.errors import InputError

_FAR_OUTSIDE = 10  # times the largest value that a normalised pixel can have


class Served(Classifier):
    def predict(self, inputs: Any, params: Any = None) -> Any:
        """Files, as bytes or base64, get classes. Normalised arrays get logits."""
        try:
            return self._predict(inputs)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _predict(self, inputs: Any) -> Any:
        if isinstance(inputs, dict) and len(inputs) == 1:
            [inputs] = inputs.values()
        files = np.asarray(inputs, object).ravel() if _holds_files(inputs) else None
        if files is None:
            return self.network(self._checked(inputs))
        return [self.classify(_file_in(each, number)) for number, each in enumerate(files, start=1)]

    def _checked(self, inputs: Any) -> NDArray[np.float32]:
        steps, advice = self.preprocessing, "Send each file's bytes, or their base64."
        shape = (len(steps.mean), steps.crop, steps.crop)
        try:
            batch = np.asarray(inputs, np.float32)
        except (TypeError, ValueError):
            raise InputError(f"these are neither files nor an array. {advice}") from None
        if batch.shape[1:] != shape:
            raise InputError(
                f"an array must have the shape (N, *{shape}), not {batch.shape}. {advice}"
            )
        if steps.medium == "vector":
            return batch
        largest = max(
            max(mean, 1 - mean) / std for mean, std in zip(steps.mean, steps.std, strict=True)
        )
        is_raw = batch.min() >= 0 and batch.max() > largest and (batch == batch.round()).all()
        if is_raw or not (np.abs(batch) <= _FAR_OUTSIDE * largest).all():
            raise InputError(
                f"these look like raw pixels, and an array must be normalised. {advice}"
            )
        return batch


def _holds_files(inputs: Any) -> bool:
    while isinstance(inputs, list | tuple) and inputs:
        inputs = inputs[0]
    return isinstance(inputs, str | bytes | dict) or np.asarray(inputs).dtype.kind in "OUS"


def _file_in(value: Any, number: int) -> InMemory:
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    try:
        if not isinstance(value, bytes):
            value = base64.b64decode("".join(str(value).rpartition(",")[2].split()), validate=True)
    except (binascii.Error, ValueError):
        raise InputError(f"input {number} is not a file in base64.") from None
    return InMemory(value, f"input {number}")


def _load_pyfunc(data: str, model_config: Any = None) -> Served:
    """MLflow calls this by its name."""
    about = json.loads(Path(data).with_name("config.json").read_bytes())
    network = mlflow.pytorch._load_pyfunc(data, model_config)
    steps = Preprocessing.parse(about["preprocessing"])
    return Served(network.predict, steps, about["class_names"], about["logit_limit"])
