"""`polynas he compile`, `verify` and `calibrate`: what a model's owner runs."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from polynas.api import open_bundle, task_for
from polynas.bundle import Bundle
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.errors import InputError, RunError
from polynas.files import claimed, make_folder
from polynas.he.calibration import measure_operations
from polynas.he.compilation import compile_with, require_encryptable
from polynas.he.compiler.parameters import BackendName
from polynas.he.compiler.plan import Kind, Operation
from polynas.he.interface import CLIENT_FILE, Interface
from polynas.he.program import Program
from polynas.he.runtime.seal import require_seal
from polynas.he.verification import verify
from search.output.loading import load_showing_progress
from search.output.terminal import Terminal, make_table, progress_bar
from search.output.text import command, compact, counted, short_path, size_in_bytes

_VALUES_FOR_RANGES = 2**24  # about 5,000 CIFAR-10 images
_PRIMES_SHOWN = 4


def compile_bundle(
    folder: Path, data: str | None, out: Path, backend: BackendName, *, trust_builder: bool
) -> None:
    terminal = Terminal()
    bundle, network, dataset = _open(folder, data, trust_builder, terminal)
    make_folder(out)
    with claimed(out / CLIENT_FILE):
        program = _compile(bundle, network, dataset, backend)
        if (out / CLIENT_FILE).exists() and Interface.read(out) != program._interface:
            raise InputError(
                f"{out} holds another compiled model, whose clients' keys would be no good for "
                "this one. Remove it, or choose another --out."
            )
        program.save(out)
    terminal.say(
        f"Depth {program.depth}, ring degree {program.ring_degree}, {program.modulus_bits} modulus "
        f"bits, 128-bit security. About {compact(program.estimated_seconds)} s an input."
    )
    terminal.say(f"It has room for logits up to ±{compact(program.largest_output)}.")
    terminal.say(f"Keep {short_path(out)} on the server. Clients need only its {CLIENT_FILE}:")
    terminal.say("  " + command("polynas", "he", "serve", out))


def verify_bundle(
    folder: Path,
    data: str | None,
    images: int,
    workers: int | None,
    memory: int | None,
    backend: BackendName,
    *,
    as_json: bool,
    trust_builder: bool,
) -> None:
    require_seal()
    terminal = Terminal(sys.stderr if as_json else None)
    bundle, network, dataset = _open(folder, data, trust_builder, terminal)
    rows = dataset.splits.test if len(dataset.splits.test) else dataset.splits.val
    if images > len(rows):
        raise InputError(f"--images is {images}, but there are only {len(rows)} to test on.")
    program = _compile(bundle, network, dataset, backend)
    each = compact(program.estimated_seconds)
    terminal.say(f"Making keys, then running {counted(images, 'image')} at about {each} s each")
    with progress_bar(terminal, "Running encrypted") as show:
        inputs = _inputs(dataset, rows, images)
        found = verify(
            program, network, inputs, workers=workers, progress=show, memory_limit=memory
        )
    if as_json:
        print(json.dumps(dataclasses.asdict(found), indent=2))
    else:
        for name, value in dataclasses.asdict(found).items():
            shown = f"{value:.3g}" if isinstance(value, float) else value
            terminal.say(f"{name:<18} {size_in_bytes(value) if name.endswith('bytes') else shown}")
    if found.agreement < 1:
        raise RunError("the encrypted and the plain model do not agree on every image.")


def calibrate_costs(rounds: int, backend: BackendName) -> None:
    require_seal()
    terminal = Terminal()
    with terminal.status("Timing the operations on one core"):
        costs = measure_operations(rounds, backend)
    kinds = get_args(Kind)
    rows = [
        [
            ring,
            *(compact(1000 * costs.seconds(int(ring), Operation(x, _PRIMES_SHOWN))) for x in kinds),
        ]
        for ring in costs.polynomials
    ]
    terminal.say(f"Milliseconds with {_PRIMES_SHOWN} primes, on {costs.machine}")
    terminal.print(make_table(("ring", *kinds), rows, text=()))
    terminal.say(f"New estimates use {costs.save()}. Delete it to go back to the shipped costs.")


def _open(
    folder: Path, data: str | None, trust_builder: bool, terminal: Terminal
) -> tuple[Bundle, nn.Module, Dataset]:
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    require_encryptable(network, bundle.input_shape)
    dataset = load_showing_progress(task_for(bundle, data), terminal)
    return bundle, network, dataclasses.replace(dataset, preprocessing=bundle.preprocessing)


def _compile(bundle: Bundle, network: nn.Module, dataset: Dataset, backend: BackendName) -> Program:
    rows = dataset.splits.val if len(dataset.splits.val) else dataset.splits.train
    examples = _inputs(
        dataset, rows, max(1, _VALUES_FOR_RANGES // int(np.prod(bundle.input_shape)))
    )
    return compile_with(
        network,
        examples,
        preprocessing=bundle.preprocessing.to_tree(),
        class_names=bundle.classes,
        logit_limit=bundle.logit_limit,
        backend=backend,
    )


def _inputs(dataset: Dataset, rows: Indices, count: int) -> Tensor:
    """A fixed random choice, since rows may be sorted by class."""
    chosen = np.random.default_rng(0).permutation(rows)[:count]
    batches = Batches(dataset, torch.device("cpu"))
    images, _ = next(batches.in_order(chosen, len(chosen), dataset.preprocessing.usual))
    return images.contiguous()
