"""The whole round trip, through real files, against the plain model."""

import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from polynas.container import Container
from polynas.he.client import PUBLIC_FOLDER, Client
from polynas.he.compilation import as_batch, plain_outputs
from polynas.he.compiler.maps import Floats
from polynas.he.host import Progress
from polynas.he.program import Program
from polynas.he.server import ServerForSingles


@dataclass(frozen=True, kw_only=True)
class Verification:
    images: int
    agreement: float
    """The share of images with the same class as the plain model."""
    max_logit_error: float | None
    """Over the images that could be decrypted; None if none could."""
    overflowed: int
    """Images whose values outgrew the compiled range. They count as disagreeing."""
    depth: int
    """The levels that the ciphertexts really lost."""
    ring_degree: int
    modulus_bits: int
    seconds_per_image: float
    """The median latency of one image on the server, not the throughput."""
    estimated_seconds: float
    key_bytes: int
    """What the client gives the server, once."""
    ciphertext_bytes: int
    """One encrypted image."""
    peak_memory_bytes: int
    """Of this process. 0 where the system does not say."""


def verify(
    program: Program,
    module: nn.Module,
    inputs: Tensor | ArrayLike,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    memory_limit: int | None = None,
) -> Verification:
    """Make keys, then encrypt, run and decrypt a batch of inputs, and compare with `module`."""
    batch = as_batch(inputs)
    with tempfile.TemporaryDirectory(prefix="polynas-he-") as scratch:
        model, keys = Path(scratch, "model"), Path(scratch, "keys")
        program.save(model)
        client = Client.keygen(model, keys)
        server = ServerForSingles(model, keys / PUBLIC_FOLDER, memory_limit=memory_limit)
        key_bytes = sum(each.stat().st_size for each in (keys / PUBLIC_FOLDER).iterdir())
    outputs: list[Floats] = []
    seconds: list[float] = []

    def show(share: float) -> None:
        if progress is not None:
            progress((len(outputs) + share) / len(batch))

    for one in batch.split(1):
        encrypted = client.encrypt(one)
        started = time.perf_counter()
        result = server.run(encrypted, workers=workers, progress=show)
        seconds.append(time.perf_counter() - started)
        outputs.append(client._outputs(result, "the result").ravel())
    logits = np.array(outputs)
    expected = plain_outputs(module, batch).double().numpy()
    is_read = ~np.isnan(logits).any(axis=1)
    errors = np.abs(logits - expected)[is_read]

    scheme = server._host.scheme
    last = scheme.load("Ciphertext", Container.from_bytes(result, "encrypted result", "").blobs[0])
    return Verification(
        images=len(batch),
        agreement=float(np.mean(is_read & (logits.argmax(axis=1) == expected.argmax(axis=1)))),
        max_logit_error=float(errors.max()) if errors.size else None,
        overflowed=int(np.sum(~is_read)),
        depth=scheme.top - last.coeff_modulus_size(),
        ring_degree=program.ring_degree,
        modulus_bits=program.modulus_bits,
        seconds_per_image=statistics.median(seconds),
        estimated_seconds=program.estimated_seconds,
        key_bytes=key_bytes,
        ciphertext_bytes=len(encrypted),
        peak_memory_bytes=_peak_memory(),
    )


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
