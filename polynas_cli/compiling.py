"""Compiles a bundle for encryption, with typical inputs from its data."""

import dataclasses
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from polynas.api import open_bundle, task_for
from polynas.backbones import Backboned, head_of
from polynas.bundle import Bundle
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.export import as_onnx
from polynas.he.backbone import ClientBackbone
from polynas.he.compilation import compile_with, require_encryptable
from polynas.he.program import Program
from polynas.output.terminal import Terminal
from search.output.loading import load_showing_progress

_VALUES_FOR_RANGES = 2**24  # about 5,000 CIFAR-10 images
_CLOUDS = 256


def open_encryptable(folder: Path, trust_builder: bool) -> tuple[Bundle, nn.Module]:
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    require_encryptable(head_of(network), bundle.head_shape)
    return bundle, network


def data_for(bundle: Bundle, data: str | None, terminal: Terminal) -> Dataset:
    dataset = load_showing_progress(task_for(bundle, data), terminal)
    return dataclasses.replace(dataset, preprocessing=bundle.preprocessing)


def compile_bundle(bundle: Bundle, network: nn.Module, dataset: Dataset | None) -> Program:
    """A shipped model needs no data. Its ranges then come from made-up pictures."""
    if dataset is None:
        examples = _clouds(bundle)
    else:
        rows = dataset.splits.val if len(dataset.splits.val) else dataset.splits.train
        count = max(1, _VALUES_FOR_RANGES // int(np.prod(bundle.head_shape)))
        examples = inputs_from(dataset, rows, count)
    backbone = None
    if isinstance(network, Backboned):
        backbone = ClientBackbone.of(as_onnx(bundle, network.backbone, {}))
    return compile_with(
        head_of(network),
        examples,
        preprocessing=bundle.preprocessing.to_tree(),
        class_names=bundle.classes,
        logit_limit=bundle.logit_limit,
        backbone=backbone,
    )


def inputs_from(dataset: Dataset, rows: Indices, count: int) -> Tensor:
    """A fixed random choice, since rows may be sorted by class."""
    chosen = np.random.default_rng(0).permutation(rows)[:count]
    batches = Batches(dataset, torch.device("cpu"))
    images, _ = next(batches.in_order(chosen, len(chosen), dataset.preprocessing.usual))
    return images.contiguous()


def _clouds(bundle: Bundle) -> Tensor:
    """With as much detail at each scale as at any other, as photos have."""
    (channels, side, _), rng = bundle.input_shape, torch.Generator().manual_seed(0)
    noise = torch.zeros(_CLOUDS, channels, side, side)
    for size in (2**bits for bits in range(side.bit_length())):
        grey, tint = (torch.randn(_CLOUDS, x, size, size, generator=rng) for x in (1, channels))
        noise += functional.interpolate(grey + tint / 3, side, mode="bilinear")
    pixels = (128 + 48 * noise / noise.std()).clamp(0, 255).byte().permute(0, 2, 3, 1).numpy()
    return torch.tensor(np.array(list(map(bundle.preprocessing.normalised, pixels)))).float()
