"""The files that `predict`, `he predict` and `explain` are given."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from polynas.config.datasets import Medium
from polynas.data.audio import AUDIO_SUFFIXES
from polynas.data.images import IMAGE_SUFFIXES
from polynas.data.tree import files_in
from polynas.errors import InputError, all_of

T = TypeVar("T")


class Inputs:
    """One damaged file among thousands should not cost the answers for the rest."""

    def __init__(self, paths: Sequence[Path], medium: Medium) -> None:
        self._medium = medium
        self.files = [file for path in paths for file in self._files_in(path)]
        self._faults: list[str] = []

    def read_by(self, read: Callable[[str], T]) -> Iterator[tuple[str, T]]:
        """Each file that can be read, under a name that can be printed."""
        for file in self.files:
            try:
                yield os.fsencode(file).decode(errors="replace"), read(file)
            except InputError as error:
                self._faults.append(str(error))

    def require_all_read(self) -> None:
        if self._faults:
            raise all_of(self._faults, "files had to be left out")

    def _files_in(self, path: Path) -> list[str]:
        medium = self._medium
        others = AUDIO_SUFFIXES if medium == "image" else IMAGE_SUFFIXES
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_dir():
            if path.name.lower().endswith(others):
                raise InputError(f"the model takes {medium} files, and {path} is not one.")
            return [str(path)]
        if not (files := files_in(path, medium)):
            raise InputError(f"{path} has no {medium} files.")
        return files
