"""Fetches a named data set, once. Only this and `backbones.py` call out."""

import shutil
from pathlib import Path

from filelock import FileLock

from polynas.errors import InputError, cause_of
from polynas.files import cache_root

_TORONTO = "https://www.cs.toronto.edu/~kriz/"
# Where each data set is, and the MD5 of each of its files.
_SOURCES = {
    "cifar10": (_TORONTO, {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}),
    "cifar100": (_TORONTO, {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}),
    "stl10": (
        "http://ai.stanford.edu/~acoates/stl10/",
        {"stl10_binary.tar.gz": "91f7769df0f17e558f3565bffb0c7dfb"},
    ),
    "flowers102": (
        "https://www.robots.ox.ac.uk/~vgg/data/flowers/102/",
        {
            "102flowers.tgz": "52808999861908f626f3c1f4e79d11fa",
            "imagelabels.mat": "e0620be6f572b9609742df49c70aed4d",
            "setid.mat": "a5357ecc9cb78c4bef273ce3793fc85c",
        },
    ),
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "tiny-imagenet": (
        "https://cs231n.stanford.edu/",
        {"tiny-imagenet-200.zip": "90528d7ca1a48142e341f4ef8d21d0de"},
    ),
    "speech-commands": (
        "https://storage.googleapis.com/download.tensorflow.org/data/",
        {"speech_commands_v0.02.tar.gz": "6b74f3901214cb2c2934e98196829835"},
    ),
}
_TRIES, _SECONDS_OF_SILENCE = 3, 30
_BY_HAND = "If you have a copy, give its folder with --data."


def downloaded(name: str) -> Path:
    """The folder that holds the data set."""
    if name not in _SOURCES:
        raise InputError(f"{name} cannot be downloaded without an account. {_BY_HAND}")
    folder = cache_root() / "downloads" / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (done := folder / ".complete").exists():
            try:
                _fetch(*_SOURCES[name], folder)
            except (OSError, ValueError) as error:  # the second for a file that arrives damaged
                cause = cause_of(error)
                raise InputError(f"{name} could not be downloaded: {cause}. {_BY_HAND}") from None
            done.touch()
    return folder


def _fetch(address: str, checksums: dict[str, str], folder: Path) -> None:
    import pooch

    registry = {name: f"md5:{checksum}" for name, checksum in checksums.items()}
    source = pooch.create(folder, address, registry=registry, retry_if_failed=_TRIES - 1)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_SECONDS_OF_SILENCE)
    for name in registry:
        file = Path(source.fetch(name, downloader=downloader))
        if name.endswith((".zip", ".tgz", ".tar.gz")):
            shutil.unpack_archive(file, folder)
            file.unlink()
