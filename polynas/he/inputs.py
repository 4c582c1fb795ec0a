"""What a client may hand over to be encrypted, as a batch of the network's inputs."""

import os
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from polynas.data.preprocessing import Preprocessing
from polynas.errors import InputError
from polynas.he.backbone import ClientBackbone
from polynas.he.compiler.maps import Floats
from polynas.he.interface import Interface

File = str | os.PathLike[str]

_FAR_OUTSIDE = 2**20  # times a typical value


def as_files(inputs: Any) -> list[File]:
    """Empty if they are numbers."""
    files = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    return files if all(isinstance(each, str | os.PathLike) for each in files) else []


def batch_of(inputs: Any, interface: Interface, backbone: ClientBackbone | None) -> Floats:
    if files := as_files(inputs):
        read = ((each, _read(Path(each).expanduser(), interface, backbone)) for each in files)
        return np.concatenate([_checked(batch, interface, str(file)) for file, batch in read])
    if hasattr(inputs, "detach"):  # a tensor, which this module must not import
        inputs = inputs.detach().cpu().double().numpy()
    try:
        batch = np.asarray(inputs, dtype=float)
    except (TypeError, ValueError):
        kind = type(inputs).__name__
        raise InputError(f"expected files or a batch of numbers, not this {kind}.") from None
    return _checked(batch, interface, "an input")


def _checked(batch: Floats, interface: Interface, name: str) -> Floats:
    port = interface.input
    if batch.shape[1:] != port.shape or not len(batch):
        raise InputError(f"expected a batch of inputs of shape {port.shape}, not {batch.shape}.")
    if not (np.abs(batch) < port.units * _FAR_OUTSIDE).all():
        raise InputError(f"{name} is not finite, or far outside the compiled range.")
    return batch.astype(float, copy=False)


def _read(file: Path, interface: Interface, backbone: ClientBackbone | None) -> Floats:
    """An array is taken as the network's input, or a batch of them, already normalised."""
    if file.suffix.lower() != ".npy":
        if interface.preprocessing is None:
            raise InputError(f"the model was not compiled from a bundle. Give {file} as .npy.")
        picture = Preprocessing.parse(interface.preprocessing).read(str(file))
        return (picture if backbone is None else backbone.features(picture))[None]
    try:
        array = np.load(file, allow_pickle=False).astype(float, casting="same_kind")
    except (OSError, ValueError, EOFError, AttributeError, TypeError, TokenError) as error:
        raise InputError(f"{file} cannot be read as an array of numbers: {error}") from None
    shape = interface.input.shape
    if shape[1:] == (1, 1) and array.shape[-1:] == shape[:1]:  # a vector, or several
        array = array[..., None, None]
    if shape not in (array.shape, array.shape[1:]) or not array.size:
        raise InputError(f"{file} has shape {array.shape}, and the model takes {shape}.")
    return np.asarray(array.reshape(-1, *shape))
