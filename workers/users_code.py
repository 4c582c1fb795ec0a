"""Carries the source of a user's builder or block from the driver to its workers."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from polynas.files import cache_root, write_bytes
from polynas.models.imported import look_for_users_code_in

_ON_EVERY_NODE = ("polynas", "polynas_cli", "workers", "search", "__main__")

Sources = dict[str, bytes]  # by path from their folder


@dataclass
class UsersCode:
    """The driver's modules from some folders, each as it was when it was first needed."""

    folders: dict[Path, Sources] = field(default_factory=dict)

    @classmethod
    def in_folders(cls, folders: Iterable[Path]) -> "UsersCode":
        return cls({folder: {} for folder in folders})

    def gather(self, named: Iterable[str]) -> "UsersCode":
        """Take in what has been imported by now, from the folders or from beside `named` code."""
        wanted = {each.partition(":")[0] for each in named}
        found = list(_imported_files())
        for module, folder, _ in found:
            if module in wanted and folder.name not in ("site-packages", "dist-packages"):
                self.folders.setdefault(folder, {})
        for _, folder, path in found:
            if folder in self.folders and path not in self.folders[folder]:
                self.folders[folder][path] = (folder / path).read_bytes()
        return UsersCode({folder: dict(each) for folder, each in self.folders.items()})

    def install(self) -> None:
        """A node uses its own folder if that has the same source, so files beside it are found."""
        for folder, sources in self.folders.items():
            if all(_has(folder / path, source) for path, source in sources.items()):
                look_for_users_code_in([folder])
                continue
            digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
            copy = cache_root() / "code" / digest
            for path, source in sources.items():
                if not _has(copy / path, source):
                    write_bytes(copy / path, source)
            if str(copy) not in sys.path:
                places = (at for at, each in enumerate(sys.path) if each == str(folder))
                sys.path.insert(next(places, len(sys.path)), str(copy))


def _imported_files() -> Iterator[tuple[str, Path, str]]:
    """Each module's name, the folder on the import path that it came from, and its path there."""
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _ON_EVERY_NODE:
            stem, file = name.replace(".", "/"), file.replace("\\", "/")
            for path in (f"{stem}.py", f"{stem}/__init__.py"):
                if file.endswith(f"/{path}"):
                    yield name, Path(file.removesuffix(path)), path


def _has(file: Path, source: bytes) -> bool:
    try:
        return file.read_bytes() == source
    except OSError:
        return False
