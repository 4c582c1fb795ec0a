"""Users' words and secrets in a message."""

import re
from collections.abc import Iterable

from polynas.errors import InputError


def without_password(text: str) -> str:
    """In any URL there. A user's name with no password may be a token, so that goes too."""
    text = re.sub(r"(://[^/:@\s]*):\S*@", r"\1:***@", text)
    text = re.sub(r"(https?://)[^/:@\s]+@", r"\1***@", text)
    return re.sub(r"(?i)([?&](?:password|token)=)[^&\s]+", r"\1***", text)


def require_plain(token: str | None) -> None:
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise InputError("a token is of plain letters, digits and signs, with no space around it.")


def first_few(words: Iterable[object], count: int = 5) -> str:
    texts = list(map(str, words))
    return ", ".join([*texts[:count], *(["…"] if len(texts) > count else [])])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words_of(name: str) -> list[str]:
    """In lower case, as of "TrainData" or "cv_fold2"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
