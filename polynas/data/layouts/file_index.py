"""Finds the file that a table's cell means."""

import filecmp
import functools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from polynas.config.datasets import DataConfig
from polynas.data.layouts.masks import is_for_masks
from polynas.data.questions import question
from polynas.data.tree import MEDIA_SUFFIXES, Tree, folder_of, split_hinted_at, split_named

_MOST_NAMESAKES = 32  # to choose among, so that the time stays in proportion to the rows
# What labelling tools add: a signed URL's query, and a random start to an upload's name.
_ADDED = re.compile(r"\?[^/]*$|(?<=/)[0-9a-f]{8}-(?=[^/]*$)")


class FileIndex:
    """A cell may leave out upper folders and the ending, or have another machine's folders."""

    def __init__(self, root: Tree, data: DataConfig, *, has_classes: bool) -> None:
        self.root, self._data, self._has_classes = root, data, has_classes
        self._start = f"{str(root.path).rstrip(os.sep)}{os.sep}"
        # A table that is the data itself may name files anywhere, and lie among any others.
        self._is_alone = data.path is not None and data.path.is_file()

    @functools.cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        found, within = dict[str, list[str]](), self.root.path / (self._data.file_folder or "")
        for file in (x for x in self.root.media if x.startswith(f"{within}{os.sep}")):
            for tail in _tails(_stem(file.removeprefix(self._start))):
                found.setdefault(tail, []).append(file)
        return found

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {_plain(name) for file in self.root.media for name in self.folders_of(file)}

    @functools.cached_property
    def _digits(self) -> set[int]:
        return {len(name) for name in self._by_tail if name.isdecimal()}

    def namesakes(self, cell: str, table: Path) -> list[str]:
        exact = os.path.normpath(f"{table.parent / cell}") if is_a_file_name(cell) else ""
        if self._is_alone and os.path.isfile(exact):  # noqa: PTH113
            return [exact]
        # A spreadsheet turns 007 into 7.
        padded = map(cell.zfill, self._digits) if cell.isdecimal() else ()
        others = (_ADDED.sub("", unquote(cell)), unquote(cell), *padded)
        for spelling in (cell,) if self._data.guess else dict.fromkeys((cell, *others)):
            for tail in _tails(_stem(spelling)):
                if tail in self._by_tail:
                    return self._by_tail[tail]
                if tail.partition("/")[0] in self._folders:
                    break  # that folder is here, and a file in another is not the one
        return [exact] if os.path.isfile(exact) else []  # noqa: PTH113

    def choose(
        self, cell: str, found: list[str], table: Path, *, split: str | None, label: str, near: bool
    ) -> str:
        """Of namesakes. A table is for those `near` it if others have tables of their own."""
        if not found[1:]:
            return found[0]
        folder, name = f"{table.parent}{os.sep}", cell.replace("\\", "/").rpartition("/")[2]
        beside = _stem(folder.removeprefix(self._start) + cell)
        if len(found) > _MOST_NAMESAKES:
            tails = (beside, _stem(f"{label}/{cell}"))
            found = next(filter(None, map(self._by_tail.get, tails)), found)
        is_for_tests = split == "test" or (self._has_classes and not split)
        for is_preferred in (
            lambda file: not near or file.startswith(folder),
            lambda file: self.split_of(file) == split,
            lambda file: not is_for_tests and self.split_of(file) in ("train", None),
            lambda file: label in self.folders_of(file),
            lambda file: not any(map(is_for_masks, self.folders_of(file))),
            lambda file: _stem(file.removeprefix(self._start)) == beside,
            lambda file: _plain(file).endswith(_plain(name)),
            lambda file: name in file,
        ):
            found = list(filter(is_preferred, found)) or found
        if other := next((x for x in found[1:] if not filecmp.cmp(found[0], x, False)), None):
            doubt = f"'{cell}' in {table} could be {found[0]} or {other}. Write its folder too"
            folders = dict.fromkeys("/".join(self.folders_of(each)) or "." for each in found)
            raise question(f"{doubt}, or say where the files are", "file_folder", list(folders))
        return found[0]

    def folders_of(self, file: str) -> list[str]:
        is_inside = file.startswith(self._start)
        return file[len(self._start) :].split(os.sep)[:-1] if is_inside else []  # noqa: PTH206

    def split_of(self, file: str) -> str | None:
        split_of = split_named if self._data.guess else split_hinted_at
        return next(filter(None, map(split_of, self.folders_of(file)[:2])), None)


def look_alikes(namesakes: Sequence[list[str]], chosen: Sequence[object]) -> set[str]:
    """Folders, such as of tests or masks, whose files were passed over wherever there was a choice.

    A file there must not stand in for one that is missing.
    """
    pairs = [x for x in zip(namesakes, chosen, strict=True) if 1 < len(x[0]) <= _MOST_NAMESAKES]
    offered = {folder_of(file) for files, _ in pairs for file in files}
    return offered - {folder_of(str(file)) for _, file in pairs}


def is_a_file_name(cell: str) -> bool:
    return any(x.lower().endswith(MEDIA_SUFFIXES) for x in (cell, cell.partition("?")[0]))


def _stem(path: str) -> str:
    name = _plain(path)
    return name.rpartition(".")[0] if name.endswith(MEDIA_SUFFIXES) else name


def _plain(path: str) -> str:
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return "/".join(each for each in parts if each not in ("", ".", ".."))


def _tails(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.partition("/")[2]
