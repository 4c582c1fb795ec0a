"""Users' bytes as text."""

import webencodings

from polynas.errors import InputError


def decoded(raw: bytes, encoding: str = "utf-8") -> str:
    """A byte-order mark outranks `encoding`. The error is the end of a sentence about the file."""
    try:
        text: str = webencodings.decode(raw, encoding, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"is not in the encoding {encoding}, at line {line}") from None
    if "\0" in text[:4]:  # UTF-32, or UTF-16 without its mark
        raise InputError(f"is not in the encoding {encoding}")
    return text


def is_an_encoding(name: str) -> bool:
    return webencodings.lookup(name) is not None
