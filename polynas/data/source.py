"""What a sample is read from: a file, or a file inside another."""

import io
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]


class InMemory(io.BytesIO):
    """A file's bytes, with what messages should call them."""

    def __init__(self, content: bytes, title: str) -> None:
        super().__init__(content)
        self._title = title

    def __str__(self) -> str:
        return self._title


File = str | InMemory


class Embedded(Protocol):
    """A file inside another."""

    @property
    def place(self) -> str:
        """As a manifest names it."""

    def open(self) -> InMemory: ...


Item = str | Embedded


def file_of(item: Item) -> File:
    return item if isinstance(item, str) else item.open()
