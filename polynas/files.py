"""Where files go, and writes that a crash cannot leave half done."""

import functools
import itertools
import os
import re
import shutil
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import psutil
from filelock import FileLock, Timeout

from polynas.errors import InputError

_LEFTOVER = re.compile(r".+\.(?:([0-9a-f]+)-)?(\d{1,9})\.partial")
_SECONDS_UNTIL_ABANDONED = 7 * 86_400  # by another machine


def cache_root() -> Path:
    chosen = os.environ.get("POLYNAS_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("polynas")).expanduser().absolute()


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `target` if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(target.parent)
    own = zlib.crc32(os.fsencode(f"{target.name} {threading.get_ident()}"))
    short = f"{target.name[:40]}{own:x}"
    scratch = target.with_name(f".{short}.{_host()}-{os.getpid()}.partial")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        remove(scratch)


def remove_leftovers(folder: Path) -> None:
    """What `atomically` was writing when its process was killed."""
    for file in folder.glob(".*.partial"):
        if match := _LEFTOVER.fullmatch(file.name):
            with suppress(OSError):
                is_dead = match[1] in (None, _host()) and not psutil.pid_exists(int(match[2]))
                if is_dead or time.time() - file.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                    remove(file)


@functools.cache
def _host() -> str:
    """Tells apart the machines and containers that share a folder, whose process ids may clash."""
    namespace = Path("/proc/self/ns/pid").resolve().name
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):x}"


@contextmanager
def claimed(target: Path) -> Iterator[None]:
    """Keep other commands from writing `target` meanwhile. Its folder must exist."""
    file = target.with_name(f".{target.name[:60]}.lock")
    try:
        held = FileLock(file, timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"another command is writing {target}. Wait for it, or choose another --out."
        ) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and there the lock removes its own file
                file.unlink()


def write_bytes(target: Path, data: bytes) -> None:
    with atomically(target) as scratch:
        scratch.write_bytes(data)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def set_aside(file: Path) -> Path:
    """Rename what seems to be of no use, since its owner may know better."""
    names = (file.with_name(f"{file.name}.set-aside-{n}") for n in itertools.count(1))
    aside = next(each for each in names if not each.exists())
    with suppress(FileNotFoundError):  # another rank was first
        file.rename(aside)
    return aside


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    """Create a folder that the user named, and find out now whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the folder {folder}: {error.strerror}.") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write to the folder {folder}: permission denied.")
