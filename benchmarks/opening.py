"""Times reading a table of labelled files at two sizes, and what a bundle's checksums cost."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from polynas import load_model
from polynas.api import open_model
from polynas.bundle import CONFIG_FILE, Bundle
from polynas.config.datasets import DataConfig
from polynas.data.dataset import Dataset, load
from polynas.data.identification import identify

_TURNS = 21


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _labelled_files(folder: Path, count: int) -> Path:
    folder.mkdir()
    random = np.random.default_rng(count)
    for number in range(count):
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(
            folder / f"{number}.jpg"
        )
    rows = (f"{number}.jpg,class {number % 10}" for number in range(count))
    (folder / "labels.csv").write_text("\n".join(["file,label", *rows]))
    return folder


def _read(folder: Path) -> Dataset:
    dataset = load(identify(DataConfig(path=folder)))
    assert len(dataset.splits.val)
    return dataset


def _cost_of_checksums(name: str, dataset: Dataset, home: Path) -> str:
    config, shape = open_model(name, str(dataset.task.data.path)).config, dataset.task.input_shape
    bundle = Bundle(config, shape, dataset.preprocessing, dataset.classes, {})
    checked, bare = folders = [home / f"{name}-{each}" for each in ("checked", "bare")]
    for each in folders:
        each.mkdir()
        bundle.save(each, config.model.build(shape, len(dataset.classes)))
    (bare / CONFIG_FILE).write_text(json.dumps(replace(bundle, weights_sha256=None).to_tree()))
    turns = [(_seconds(load_model, checked), _seconds(load_model, bare)) for _ in range(_TURNS)]
    ratio = statistics.median(ours / theirs for ours, theirs in turns)
    return f"{name}: loads in {min(turns)[0]:.2f} s, {ratio:.3f}× the time without checksums"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        os.environ["POLYNAS_CACHE"] = str(home / "cache")
        dataset = _read(_labelled_files(home / "warm-up", 100))
        few, many = (_seconds(_read, _labelled_files(home / str(n), n)) for n in (5_000, 50_000))
        print(f"5,000 files: {few:.1f} s. 50,000: {many:.1f} s ({many / few:.1f}×)")
        for name in ("polynas-small", "rpolynet18"):
            print(_cost_of_checksums(name, dataset, home))


if __name__ == "__main__":
    main()
