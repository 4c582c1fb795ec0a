"""The folder that benchmarks/gpu.sh takes to a bare machine: the source, wheels and data."""

import argparse
import io
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from polynas.config.datasets import DataConfig
from polynas.data.dataset import Dataset, load
from polynas.data.identification import identify

_ROOT = Path(__file__).parents[1]
_SOURCE = (
    "polynas",
    "polynas_cli",
    "workers",
    "search",
    "benchmarks",
    "baselines",
    "spaces",
    "tests/workers",
)
_SINGLE_FILES = ("pyproject.toml", "tests/conftest.py", "tests/helpers.py")
_NEEDED = (
    *("pydantic", "ruamel.yaml", "platformdirs", "safetensors", "psutil", "typer", "rich"),
    *("webencodings", "pytimeparse2", "deepspeed", "pytest", "pytest-timeout", "hypothesis"),
)
_PYTHONS = ("3.11", "3.12", "3.13")
_PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")
_LARGEST_BYTES = 58 * 2**20  # so that a checkout fits beside it in 64 MiB
_PACKED, _UNPACKED = "cifar10-mosaics.npz", "cifar10-jpeg.npz"
_SIDE, _ACROSS = 32, 100


def write(data: str, pack: Path) -> None:
    dataset = load(identify(DataConfig(name="cifar10", path=_path_of(data))))
    shutil.rmtree(pack, ignore_errors=True)
    for name in _SOURCE:
        shutil.copytree(_ROOT / name, pack / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in _SINGLE_FILES:
        shutil.copy(_ROOT / name, pack / name)
    _gather_wheels(pack / "wheels")
    with patch.dict(os.environ, POLYNAS_CACHE=str(pack / "cache")):
        load(identify(DataConfig(name="digits")))  # which spares the tests scikit-learn
    for quality in range(95, 0, -1):
        np.savez(pack / _PACKED, **_as_mosaics(dataset, quality))
        size = sum(each.stat().st_size for each in pack.rglob("*"))
        if size <= _LARGEST_BYTES:
            break
    print(f"{pack} has {size / 2**20:.1f} MiB, with CIFAR-10 at a JPEG quality of {quality}.")


def unpack(pack: Path) -> None:
    arrays = dict(np.load(pack / _PACKED))
    for split in ("train", "test"):
        mosaic = np.asarray(Image.open(io.BytesIO(arrays[f"x_{split}"].tobytes())))
        images = mosaic.reshape(-1, _SIDE, _ACROSS, _SIDE, 3).swapaxes(1, 2)
        arrays[f"x_{split}"] = images.reshape(-1, _SIDE, _SIDE, 3)
    np.savez(pack / _UNPACKED, **arrays)


def _path_of(data: str) -> Path | None:
    return None if data == "cifar10" else Path(data).resolve()


def _as_mosaics(dataset: Dataset, quality: int) -> dict[str, Any]:
    """One JPEG for a split. Its 8×8 blocks never cross from one image to the next."""
    train, val, test = dataset.splits
    arrays = {"classes": np.array(dataset.classes)}
    for split, rows in (("train", np.sort(np.concatenate([train, val]))), ("test", test)):
        images = dataset.decoded.read(rows).reshape(-1, _ACROSS, _SIDE, _SIDE, 3)
        mosaic = Image.fromarray(images.swapaxes(1, 2).reshape(-1, _ACROSS * _SIDE, 3))
        mosaic.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0, progressive=True)
        arrays[f"x_{split}"] = np.frombuffer(file.getvalue(), np.uint8)
        arrays[f"y_{split}"] = dataset.decoded.labels[rows].astype(np.uint8)
    return arrays


def _gather_wheels(folder: Path) -> None:
    """At the versions installed here."""
    names = with_dependencies(_NEEDED) - with_dependencies(["torch", "torchvision"])
    # pydantic wants a newer one than torch does.
    pins = {x: f"{x}=={metadata.version(x)}" for x in sorted(names | {"typing-extensions"})}
    folder.mkdir()
    (folder / "list.txt").write_text("\n".join(pins.values()) + "\n")
    pip, options = [sys.executable, "-m", "pip"], ["--quiet", "--no-deps"]
    subprocess.run([*pip, "wheel", *options, "-w", folder, pins.pop("deepspeed")], check=True)
    options += ["--only-binary=:all:", *(f"--platform={each}" for each in _PLATFORMS)]
    for python in _PYTHONS:
        command = [*pip, "download", *options, f"--python-version={python}", *pins.values()]
        subprocess.run([*command, "--dest", str(folder)], check=True)


def with_dependencies(names: Iterable[str]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += (x.name for x in needs if not x.marker or x.marker.evaluate({"extra": ""}))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("write", "unpack"))
    parser.add_argument("data", nargs="?", default="cifar10")
    parser.add_argument("pack", type=Path)
    flags = parser.parse_args()
    if flags.action == "write":
        write(flags.data, flags.pack)
    else:
        unpack(flags.pack)


if __name__ == "__main__":
    main()
