import os
import subprocess
import sys
import tempfile
import textwrap
import time
import zlib
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch
from PIL import Image

from polynas.api import open_model
from polynas.config.datasets import DataConfig
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.data.identification import identify
from workers.starting import start_training

ROOT = Path(__file__).parents[1]
POLYNAS = Path(sys.executable).with_name("polynas")
BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
TINY = {"blocks": 1, "widths": [4, 8]}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def save_image(path, colour=(200, 30, 30), size=(8, 8), **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = colour if isinstance(colour, Image.Image) else Image.new("RGB", size, colour)
    image.save(path, **options)


def image_folder(root, classes=("cat", "dog"), count=3, size=(8, 8)):
    """Plain images whose red channel is ten times their class's position, plus ten."""
    blue = zlib.crc32(Path(root).name.encode()) % 256  # so that no split is a copy of another
    for label, name in enumerate(classes):
        for number in range(count):
            save_image(Path(root, name, f"{number}.png"), (10 * label + 10, number, blue), size)
    return Path(root)


def load_data(path=None, **keys):
    return load(identify(DataConfig(path=path and Path(path).resolve(), **keys)))


def pixels_and_names(dataset, rows):
    names = [dataset.classes[label] for label in dataset.decoded.labels[rows]]
    return dataset.decoded.read(np.asarray(rows)), names


def training(model=TINY, data=None, checkpoint=None, device="cpu", is_final=False, **train):
    tree = {"data": {"name": "digits", **(data or {})}, "model": model, "train": train}
    opened = open_model(tree)
    return start_training(
        opened.config,
        Batches(load(opened.task), torch.device(device)),
        checkpoint,
        is_final=is_final,
    )


def save_bundle(run, folder):
    run.bundle().save(Path(folder), run.scorer.network)


def checkpoint_after_an_epoch(run, file):
    run.run_epoch()
    run.checkpoint().save(Path(file))
    run.close()


def finish(run):
    while not run.is_finished:
        run.run_epoch()
    run.close()
    return run


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def running(command, **options):
    """A process whose output goes to a file. What is left of it and its children is killed."""
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
    ):
        process.output = lambda: os.pread(log.fileno(), 2**20, 0).decode()
        try:
            yield process
        finally:
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                for each in [parent, *parent.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


def train_in_process(monkeypatch):
    from tests.search.in_process import Cores, InProcessExecutor
    from workers.runner import TrainingRunner
    from workers.storage import Folder

    def executor_on(cluster, folder, *_):
        return nullcontext(InProcessExecutor(Cores(1), Folder(folder)))

    monkeypatch.setattr("search.session.run.executor_on", executor_on)
    monkeypatch.setattr("search.session.run.make_runner", TrainingRunner)
