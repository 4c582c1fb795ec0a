"""What a node checks of itself, for `polynas doctor` and before a search.

A fault's text is the rest of a sentence that starts with the node. Most checks need no torch.
"""

import os
import platform
import shutil
import sysconfig
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from polynas.config.datasets import Task
from polynas.data.dataset import load
from polynas.errors import InputError, cause_of
from workers.job import code_digest
from workers.storage import Storage

_PACKAGES = ("polynas", "torch", "torchvision", "ray", "deepspeed", "numpy", "pydantic")
_ONE_STEP = {
    "data": {"name": "digits", "train_per_class": 7},
    "model": {"blocks": 1, "widths": [8, 16]},
    "train": {"recipe": "fast", "epochs": 1},
}


class Finding(NamedTuple):
    check: str
    state: Literal["ok", "warning", "fault"]
    text: str


def versions() -> dict[str, str]:
    found = {"Python": ".".join(platform.python_version_tuple()[:2])}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def first_fault(code: str, storage: Storage, probe: str, task: Task, digest: str) -> str | None:
    def findings() -> Iterator[Finding]:
        yield from check_software(code, {})
        yield from check_storage(storage, probe)
        yield from check_data(task, digest)

    return next((each.text for each in findings() if each.state == "fault"), None)


def check_software(code: str, wanted: dict[str, str]) -> list[Finding]:
    own = versions()
    others = [
        f"{name} {own.get(name, 'missing')}, where the driver has {version}"
        for name, version in wanted.items()
        # A head without GPUs may have another build of the same torch.
        if own.get(name, "").partition("+")[0] != version.partition("+")[0]
    ]
    if others:
        cure = "Install with --constraint constraints.txt on every node."
        return [Finding("versions", "fault", f"has {'; '.join(others)}. {cure}")]
    if code != code_digest():
        cure = "Install the same one there; `ray up` does that."
        problem = f"has another version of polynas than the driver. {cure}"
        return [Finding("versions", "fault", problem)]
    return [Finding("versions", "ok", ", ".join(map(" ".join, own.items())))]


def check_gpus(expected: int) -> list[Finding]:
    """`expected` is how many Ray counts here."""
    import torch

    from workers.hardware import driver_version, gpu_objection

    if not expected:
        unseen = "Ray counts none. See CUDA_VISIBLE_DEVICES, and `ray start --num-gpus`."
        return [
            Finding("GPUs", "warning", unseen)
            if driver_version()
            else Finding("GPUs", "ok", "none")
        ]
    if objection := gpu_objection():
        return [Finding("GPUs", "fault", objection)]
    names = f"{expected} of {torch.cuda.get_device_name()}, with driver {driver_version()}"
    findings = [Finding("GPUs", "ok", names)]
    headers = Path(sysconfig.get_path("include"), "Python.h")
    if not (headers.is_file() and shutil.which(os.environ.get("CC", "gcc"))):
        cure = "Install g++ and python3-dev."
        lacking = f"Triton cannot compile, so long trainings are slower. {cure}"
        findings.append(Finding("compiler", "warning", lacking))
    return findings


def check_data(task: Task, digest: str) -> list[Finding]:
    problem = f"has other data in {task.label} than the driver. Copy the driver's there."
    try:
        if load(task).digest == digest:
            return [Finding("data", "ok", task.label)]
    except (InputError, OSError) as error:
        problem = f"cannot load the data: {error}"
    return [Finding("data", "fault", problem)]


def check_storage(storage: Storage, probe: str) -> list[Finding]:
    problem = f"does not see the driver's {storage}. Share it, or leave out --artifacts."
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if storage.download(probe, file := Path(scratch, "probe")):
                storage.upload(file, f"{probe}-{uuid.uuid4().hex}")
                return [Finding("artifacts", "ok", str(storage))]
    except (OSError, ImportError) as error:
        problem = f"cannot use {storage}: {error}"
    return [Finding("artifacts", "fault", problem)]


def check_training(gpu: int | None) -> list[Finding]:
    """It needs a process of its own, since a CUDA error may outlast it."""
    import torch

    from polynas.api import open_model
    from polynas.data.batches import Batches
    from workers.engines import engine_class
    from workers.hardware import uses_bf16
    from workers.loop import Training
    from workers.notices import notices_to

    check = "training" if gpu is None else f"training on GPU {gpu}"
    device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
    notices: list[str] = []
    try:
        if gpu is not None:
            torch.cuda.set_device(gpu)
        opened = open_model(_ONE_STEP)
        batches = Batches(load(opened.task), device)
        with notices_to(notices.append), closing(Training(opened.config, batches)) as training:
            loss = training.run_epoch()["train_loss"]
    except Exception as error:
        cure = "Reinstall polynas." if gpu is None else "See `nvidia-smi -q`, or restart the node."
        return [Finding(check, "fault", f"cannot train: {cause_of(error)}. {cure}")]
    engine = engine_class("auto", device).__name__.removesuffix("Engine")
    precision = "bfloat16" if uses_bf16("auto", device) else "float32"
    done = Finding(check, "ok", f"a step under {engine} in {precision}, at a loss of {loss:.2f}")
    return [done, *(Finding(check, "warning", each) for each in notices)]
