"""What a frozen network gives for each sample: a backbone's features, or a teacher's logits.

They are computed once on each machine, and kept beside the decoded data.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import nn

from polynas.backbones import load_backbone
from polynas.checksums import sha256_of
from polynas.container import Container
from polynas.data.cache import Decoded, Progress
from polynas.data.dataset import Dataset
from polynas.data.preprocessing import Preprocessing
from polynas.errors import InputError
from polynas.files import write_bytes

_BATCH_SIZES = {"cpu": 16, "cuda": 128}
_CPU = torch.device("cpu")


def vectors_of(
    dataset: Dataset, device: torch.device = _CPU, progress: Progress | None = None
) -> NDArray[np.float32]:
    """A row for each sample, and then for each unlabelled one."""
    sources, backbone = (
        filter(None, (dataset.decoded, dataset.unlabelled)),
        dataset.task.facts.backbone,
    )
    if backbone is None:
        rows = (each.read(np.arange(len(each.labels)))[:, 0, 0] for each in sources)
        return np.concatenate(list(rows), dtype=np.float32)
    return outputs_of(dataset, backbone.sha256, lambda: load_backbone(backbone), device, progress)


def outputs_of(
    dataset: Dataset,
    identity: str,
    make_network: Callable[[], nn.Module],
    device: torch.device,
    progress: Progress | None = None,
) -> NDArray[np.float32]:
    steps, found = dataset.preprocessing, []
    for decoded in filter(None, (dataset.decoded, dataset.unlabelled)):
        file = decoded.file_beside(f"outputs-{sha256_of([identity, steps.to_tree()])[:16]}")
        with FileLock(f"{file}.lock"):
            outputs = None
            with suppress(InputError):  # none yet, or damaged
                outputs = Container.read(file, "outputs").arrays["outputs"]
            if outputs is None:
                outputs = _computed(decoded, steps, make_network().to(device), device, progress)
                write_bytes(file, Container("outputs", {}, {"outputs": outputs}).to_bytes())
        found.append(outputs)
    return np.concatenate(found)


@torch.no_grad()
def _computed(
    decoded: Decoded,
    steps: Preprocessing,
    network: nn.Module,
    device: torch.device,
    progress: Progress | None,
) -> NDArray[np.float32]:
    parts, count = [], len(decoded.labels)
    size = _BATCH_SIZES[device.type]
    for start in range(0, count, size):
        squares = decoded.read(np.arange(start, min(start + size, count)))
        inputs = np.array([steps.normalised(steps.cropped(each)) for each in squares], np.float32)
        parts.append(network(torch.from_numpy(inputs).to(device)).cpu().numpy())
        if progress is not None:
            progress(start + len(squares), count)
    return np.concatenate(parts)
