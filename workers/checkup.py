"""What `polynas doctor` asks of a node."""

import os
import platform
import shutil
import sysconfig
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from polynas.api import open_model
from polynas.config.datasets import Task
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.errors import cause_of
from workers.engines import engine_class
from workers.hardware import driver_version, gpu_objection, uses_bf16
from workers.inspection import code_objection, data_objection, storage_objection
from workers.loop import Training
from workers.notices import notices_to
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

    @classmethod
    def of(cls, check: str, objection: str | None, otherwise: str) -> "Finding":
        return cls(check, "fault", f"It {objection}") if objection else cls(check, "ok", otherwise)


def versions() -> dict[str, str]:
    found = {"Python": ".".join(platform.python_version_tuple()[:2])}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def check_software(code: str, wanted: dict[str, str]) -> list[Finding]:
    own = versions()
    others = [
        f"{name} {own.get(name, 'missing')}, where the driver has {version}"
        for name, version in wanted.items()
        # A head without GPUs may have another build of the same torch.
        if own.get(name, "").partition("+")[0] != version.partition("+")[0]
    ]
    mismatch = f"has {'; '.join(others)}. Install with --constraint constraints.txt on every node."
    listed = ", ".join(map(" ".join, own.items()))
    return [Finding.of("versions", mismatch if others else code_objection(code), listed)]


def check_gpus(expected: int) -> list[Finding]:
    """`expected` is how many Ray counts here."""
    if not expected:
        if driver_version() is None:
            return [Finding("GPUs", "ok", "none")]
        unseen = "Ray counts none. See CUDA_VISIBLE_DEVICES, and `ray start --num-gpus`."
        return [Finding("GPUs", "warning", unseen)]
    if objection := gpu_objection():
        return [Finding.of("GPUs", objection, "")]
    names = f"{expected} of {torch.cuda.get_device_name()}, with driver {driver_version()}"
    findings = [Finding("GPUs", "ok", names)]
    headers = Path(sysconfig.get_path("include"), "Python.h")
    if not (headers.is_file() and shutil.which(os.environ.get("CC", "gcc"))):
        lacking = (
            "Triton cannot compile, so long trainings are slower. Install g++ and python3-dev."
        )
        findings.append(Finding("compiler", "warning", lacking))
    return findings


def check_data(task: Task, digest: str) -> list[Finding]:
    return [Finding.of("data", data_objection(task, digest), task.label)]


def check_storage(storage: Storage, probe: str) -> list[Finding]:
    return [Finding.of("artifacts", storage_objection(storage, probe), str(storage))]


def check_training(gpu: int | None) -> list[Finding]:
    """It needs a process of its own, since a CUDA error may outlast it."""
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
        return [Finding(check, "fault", f"{cause_of(error)}. {cure}")]
    engine = engine_class("auto", device).__name__.removesuffix("Engine")
    precision = "bfloat16" if uses_bf16("auto", device) else "float32"
    done = Finding(check, "ok", f"a step under {engine} in {precision}, at a loss of {loss:.2f}")
    return [done, *(Finding(check, "warning", each) for each in notices)]
