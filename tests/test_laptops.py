"""The rules of Windows and of Apple's compiler, played on Linux."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

from polynas import native
from polynas.data import audio
from polynas.he.runtime import ring
from search.cluster import connection
from tests.helpers import TINY, finish, image_folder, training, write
from workers.speed import kernels

WINDOWS = SimpleNamespace(platform="win32")
APPLES_CLANG = """
    #!/bin/sh
    case " $* " in *" -fopenmp "*) echo "error: unsupported option '-fopenmp'" >&2; exit 1;; esac
    exec {compiler} "$@"
"""


def files_in_use():
    mapped = (x.split(maxsplit=5)[-1] for x in Path("/proc/self/maps").read_text().splitlines())
    return {*mapped, *(os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())}


@pytest.fixture
def no_changes_to_open_files(monkeypatch):
    """Windows neither removes, renames nor replaces a file that is open or mapped."""

    def refusing(act):
        def checked(*paths, dir_fd=None, **options):
            folder = Path("." if dir_fd is None else f"/proc/self/fd/{dir_fd}")
            used = [Path(each) for each in files_in_use() if Path(each).is_file()]
            for path in (os.path.realpath(folder / each) for each in paths):
                if any(each.is_relative_to(path) for each in used):
                    raise PermissionError(13, "it is being used by another process", path)
            return act(*paths, **options, **({} if dir_fd is None else {"dir_fd": dir_fd}))

        return checked

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


@pytest.mark.slow
@pytest.mark.usefixtures("no_changes_to_open_files", "in_process")
def test_the_commands_move_no_file_that_they_have_open(cli, monkeypatch):
    monkeypatch.setenv("POLYNAS_CACHE", "cache")
    image_folder("photos", count=12)
    write("net.yaml", f"{{data: photos, model: {TINY}, train: {{epochs: 3, lr: 0.01}}}}")
    write("space.yaml", Path("net.yaml").read_text().replace("0.01", "{values: [0.01, 0.02]}"))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("workers.scoring.Scorer.settle", interrupt)
        assert cli("train", "net.yaml", "--out", "net").code == 130
    for command in (
        "train net.yaml --out net",
        "train net --fine-tune --data photos --set train.epochs=1 --out tuned",
        "run --space space.yaml --out run --trials 2 --set search.min_epochs=1",
        "finalize run --seeds 1 --epochs 4",
        "export run --out model.onnx",
        "export run --format bundle --out bundle",
        "export run --format mlflow --out served",
        "data photos --out sheet.png",
        "predict bundle photos --csv",
    ):
        done = cli(*command.split())
        assert done.code == 0, f"{command}: {done.err}"
        assert "being used" not in done.out + done.err
    assert not list(Path().rglob("*.partial")) and not list(Path("run/checkpoints").iterdir())


def test_on_windows_ray_keeps_to_the_users_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", long := r"C:\Users\someone\AppData\Local\Temp")
    assert connection._folder_for_sockets() == "/tmp"
    monkeypatch.setattr(connection, "sys", WINDOWS)
    assert connection._folder_for_sockets() == long


def test_on_windows_a_recording_is_named_by_text(monkeypatch):
    """soundfile gives bytes to Windows in its old code page, which lacks most letters."""
    soundfile.write("żółw.wav", np.ones(100) / 2, 8000)
    given, real = [], soundfile.SoundFile._open
    monkeypatch.setattr(
        soundfile.SoundFile, "_open", lambda *args: given.append(args[1]) or real(*args)
    )
    monkeypatch.setattr(audio, "sys", WINDOWS, raising=False)
    assert audio.read_mono("żółw.wav")[1] == 8000
    assert given == ["żółw.wav"]


@pytest.mark.slow
def test_both_sets_of_kernels_are_built_without_openmps_threads(monkeypatch):
    def losses():
        model = TINY | {"conv": "separable", "widths": [16, 32], "init": "torch"}
        run = finish(training(model, {"train_per_class": 20}, epochs=2, lr=0.01))
        return [each["train_loss"] for each in run.history]

    expected = losses()
    compiler = APPLES_CLANG.format(compiler=shutil.which("clang++") or "c++")
    monkeypatch.setenv("CXX", str(write("clang", compiler).resolve()))
    Path("clang").chmod(0o755)
    monkeypatch.setattr(native, "cache_root", Path.cwd)
    for module in (kernels, ring):
        monkeypatch.setattr(module, "library", functools.cache(module.library.__wrapped__))
        assert module.library() is not None
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)  # asked for, but not to be had
    assert losses() == pytest.approx(expected, rel=1e-3)
