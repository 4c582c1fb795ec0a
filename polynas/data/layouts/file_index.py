"""Finds the file that a table's cell means."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from polynas.data.layouts.masks import is_for_masks
from polynas.data.layouts.tree import MEDIA_SUFFIXES, split_named

_MOST_NAMESAKES = 32  # to choose among, so that the time stays in proportion to the rows


class FileIndex:
    """A cell may leave out upper folders and the ending, or add another machine's folders."""

    def __init__(self, root: Path, files: list[str]) -> None:
        self.root, self._start = root, len(str(root).rstrip(os.sep)) + 1
        self._by_tail: dict[str, list[str]] = {}
        self._by_whole: dict[str, list[str]] = {}
        for file in files:
            whole = _plain(file[self._start :]).rpartition(".")[0]
            self._by_whole.setdefault(whole, []).append(file)
            for tail in _tails(whole):
                self._by_tail.setdefault(tail, []).append(file)

    def find(self, cell: str, near: Path, split: str | None = None) -> list[str]:
        """All that fit equally well. Of namesakes, those `near` the table and in `split` win."""
        name, stem = _plain(cell), _stem(cell)
        beside = (
            _plain(f"{near}/"[self._start :] + stem)
            if f"{near}/".startswith(f"{self.root}/")
            else ""
        )
        found = self._by_whole.get(beside) or self._by_tail.get(stem)
        found = found or next(filter(None, map(self._by_whole.get, _tails(stem))), [])
        preferences = (
            lambda file: file.startswith(f"{near}{os.sep}"),
            lambda file: self.split_of(file) == split,
            lambda file: split != "test" and self.split_of(file) in ("train", None),
            lambda file: not any(map(is_for_masks, self.folders_of(file))),
            lambda file: _plain(file).endswith(name.rpartition("/")[2]),
            lambda file: cell.replace("\\", "/").rpartition("/")[2] in file,
        )
        for is_preferred in preferences:
            if 1 < len(found) <= _MOST_NAMESAKES:
                found = list(filter(is_preferred, found)) or found
        return found

    def look_alikes(self, rows: Iterable[tuple[str, list[str]]]) -> set[str]:
        """Folders, such as of tests or masks, that only hold namesakes of what these cells found.

        A file there must not stand in for one that is missing.
        """
        chosen, passed_over = set[str](), set[str]()
        for cell, found in rows:
            namesakes = self._by_tail.get(_stem(cell), [])
            if len(found) == 1 < len(namesakes) <= _MOST_NAMESAKES:
                chosen.add(folder_of(found[0]))
                passed_over.update(map(folder_of, namesakes))
        return passed_over - chosen

    def folders_of(self, file: str) -> list[str]:
        return file[self._start :].split(os.sep)[:-1]  # noqa: PTH206

    def split_of(self, file: str) -> str | None:
        return next(filter(None, map(split_named, self.folders_of(file)[:2])), None)


def folder_of(file: str) -> str:
    return file.rpartition(os.sep)[0]


def _stem(cell: str) -> str:
    name = _plain(cell)
    return name.rpartition(".")[0] if name.endswith(MEDIA_SUFFIXES) else name


def _plain(path: str) -> str:
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return "/".join(each for each in parts if each not in ("", ".", ".."))


def _tails(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.partition("/")[2]
