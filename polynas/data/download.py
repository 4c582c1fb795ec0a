"""Fetches a named data set, once. Nothing else in polynas calls out."""

import socket
import time
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from polynas.errors import InputError, cause_of
from polynas.files import cache_root

_TORCHVISION_CLASSES = {
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "stl10": "STL10",
    "flowers102": "Flowers102",
    "mnist": "MNIST",
}
_ARCHIVES = {  # address and MD5
    "tiny-imagenet": (
        "https://cs231n.stanford.edu/tiny-imagenet-200.zip",
        "90528d7ca1a48142e341f4ef8d21d0de",
    ),
    "speech-commands": (
        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
        "6b74f3901214cb2c2934e98196829835",
    ),
}
_FAULTS = (OSError, RuntimeError, HTTPException)  # the second for a file that arrives damaged
_SECONDS_OF_SILENCE = 30
_SECONDS_BETWEEN_TRIES = (1, 4)
_BY_HAND = "If you have a copy, give its folder with --data."


def downloaded(name: str) -> Path:
    """The folder that holds the data set."""
    if name not in _TORCHVISION_CLASSES and name not in _ARCHIVES:
        raise InputError(f"{name} cannot be downloaded without an account. {_BY_HAND}")
    folder = cache_root() / "downloads" / name
    folder.mkdir(parents=True, exist_ok=True)
    done = folder / ".complete"
    with FileLock(folder / ".lock"):
        if not done.exists():
            try:
                _fetch_patiently(name, folder)
            except _FAULTS as error:
                cause = cause_of(getattr(error, "reason", error))
                raise InputError(f"{name} could not be downloaded: {cause}. {_BY_HAND}") from None
            done.touch()
    return folder


def _fetch_patiently(name: str, folder: Path) -> None:
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_SECONDS_OF_SILENCE)  # torchvision takes no timeout
    try:
        for pause in _SECONDS_BETWEEN_TRIES:
            with suppress(*_FAULTS):
                return _fetch(name, folder)
            time.sleep(pause)
        _fetch(name, folder)
    finally:
        socket.setdefaulttimeout(before)


def _fetch(name: str, folder: Path) -> None:
    from torchvision import datasets  # takes seconds to import

    if name in _ARCHIVES:
        url, md5 = _ARCHIVES[name]
        datasets.utils.download_and_extract_archive(url, folder, md5=md5, remove_finished=True)
    else:
        getattr(datasets, _TORCHVISION_CLASSES[name])(folder, download=True)
