"""Writes a trained model in formats that need no polynas, and proves that each reads back."""

import copy
import io
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn import functional

from polynas.bundle import CONFIG_FILE, Bundle
from polynas.errors import RunError, cause_of
from polynas.files import atomically
from polynas.models.sckn import KernelLayer
from polynas.onnx_runtime import session_for

TOLERANCE = 1e-4  # of a logit; relative to the input's largest, where that is above 1
INPUT_NAME, OUTPUT_NAME = "images", "logits"

_SWAPS = {"adaptive_max": "Use MaxPool2d or AdaptiveAvgPool2d in its place"}
_BATCH_SIZES = (1, 7)
_ANY_BATCH = ({0: torch.export.Dim("batch")},)

Loaded = Callable[[Tensor], Any]
Writer = Callable[[Bundle, nn.Module, Path], Loaded]
"""Writes the model at the path, and returns what it then loads from there."""


def export(bundle: Bundle, network: nn.Module, write: Writer, out: Path) -> float:
    """Return the largest difference in a logit. Nothing reaches `out` unless that is small."""
    network, largest = _frozen(network), 0.0
    with atomically(out) as scratch, _quietly():
        loaded = write(bundle, network, scratch)
        for images in (example_inputs(bundle, size) for size in _BATCH_SIZES):
            with torch.no_grad():
                expected, found = network(images), torch.as_tensor(np.asarray(loaded(images)))
            if not expected.isfinite().all():
                raise RunError("the model's logits are not finite, so no export can be checked.")
            errors = (found - expected).abs()
            allowed = TOLERANCE * expected.abs().amax(dim=1, keepdim=True).clamp(min=1)
            if not (errors <= allowed).all():
                raise RunError(
                    f"the export's logits differ from the model's by {errors.max():.2g}, "
                    "so it was not kept."
                )
            largest = max(largest, float(errors.max()))
    return largest


def write_bundle(bundle: Bundle, network: nn.Module, folder: Path) -> Loaded:
    bundle.save(folder, network)
    return Bundle.read(folder, trust_builder=True).load_network(folder)


def write_pt2(bundle: Bundle, network: nn.Module, file: Path) -> Loaded:
    # In memory first, since torch aborts the whole process if a write fails.
    stream, extras = io.BytesIO(), {CONFIG_FILE: bundle.to_json()}
    torch.export.save(_program(bundle, network), stream, extra_files=extras)
    file.write_bytes(stream.getbuffer())
    with file.open("rb") as written:
        return torch.export.load(written).module()


def as_onnx(bundle: Bundle, network: nn.Module, metadata: dict[str, Any]) -> bytes:
    with _quietly(), _explaining_failure("ONNX", exported := _program(bundle, network)):
        program = torch.onnx.export(
            exported,
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
        assert program is not None
        described = {key: json.dumps(value) for key, value in metadata.items()}
        program.model.metadata_props.update(described)
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, which name this machine's files
        return bytes(program.model_proto.SerializeToString())


def write_onnx(bundle: Bundle, network: nn.Module, file: Path) -> Loaded:
    file.write_bytes(as_onnx(bundle, network, bundle.to_tree()))
    session = session_for(file)
    return lambda images: session.run(None, {INPUT_NAME: images.numpy()})[0]


def example_inputs(bundle: Bundle, count: int) -> Tensor:
    """Smooth and faint. A polynomial of high degree overflows on what looks like no image."""
    channels, *size = bundle.input_shape
    coarse = torch.randn(count, channels, 4, 4, generator=torch.Generator().manual_seed(count))
    return functional.interpolate(coarse, size, mode="bilinear") / 2


def _program(bundle: Bundle, network: nn.Module) -> ExportedProgram:
    with _explaining_failure("torch.export"):
        # With one example, torch would fix the batch size.
        return torch.export.export(network, (example_inputs(bundle, 2),), dynamic_shapes=_ANY_BATCH)


def _frozen(network: nn.Module) -> nn.Module:
    if any(isinstance(each, KernelLayer) for each in network.eval().modules()):
        network = copy.deepcopy(network)  # only then, since not every user's network can be copied
    for layer in network.modules():
        if isinstance(layer, KernelLayer):
            layer.freeze()
    return network


@contextmanager
def _explaining_failure(exporter: str, program: ExportedProgram | None = None) -> Iterator[None]:
    """A user's own network may do what no exporter can follow."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        raise RunError(f"{exporter} cannot express {_culprit(error, program)}") from error


def _culprit(error: Exception, program: ExportedProgram | None) -> str:
    """The rest of a sentence. The exporter names the operation only in a dump of its node."""
    dumped = re.search(r"target=torch\.ops\.(\w+\.(\w+))", str(error.__cause__))
    if not (dumped and program):
        return f"this network: {cause_of(error.__cause__ or error)}."
    nodes = (x for x in program.graph.nodes if str(x.target).startswith(f"{dumped[1]}."))
    layers = [name for x in islice(nodes, 1) for name, _ in x.meta["nn_module_stack"].values()]
    place = f" in layer '{layers[-1]}'" if any(layers) else ""
    swap = next((text for name, text in _SWAPS.items() if name in dumped[2]), "Do without it")
    return f"{dumped[2]}{place}. {swap}, or export the model as pt2."


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn of their own insides, which no user can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
