"""Finds the weights that `train.start_from` names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polynas.bundle import Bundle
from polynas.config.datasets import Task
from polynas.config.families import ModelConfig
from polynas.errors import InputError
from polynas.seen import Learned
from polynas.sharing.weights import Inheritance, SharedWeights
from polynas.shipped import find_weights

LEAST_SHARE = 0.05  # a stem and a few norms fit nearly any network


def read_start(source: str, model: ModelConfig) -> SharedWeights:
    """A bundle, or a file of shared weights. It runs no code but what `model` names too."""
    if (path := find_weights(Path(source))).is_file():
        return SharedWeights.read(path)
    bundle = Bundle.read(path, trust_builder=True)
    if others := set(bundle.config.model.users_code) - set(model.users_code):
        raise InputError(f"{source} was built by {min(others)}, which this network does not use.")
    weights = SharedWeights.of(bundle.load_head(path), bundle.config.model, bundle.classes)
    return replace(weights, learned=Learned.of(bundle))


def require_fit(
    start: SharedWeights, source: str, model: ModelConfig, task: Task, classes: Sequence[str]
) -> Inheritance:
    inheritance = start.for_network(model, task.input_shape, classes)
    if inheritance.share < LEAST_SHARE:
        raise InputError(
            f"{source} has next to no weights that fit {model.summary()}. "
            "The family, the decomposition and the kind of convolution must be the same."
        )
    return inheritance
