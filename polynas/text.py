"""Users' bytes as text, and their words and secrets in a message."""

import logging
import re
from collections.abc import Iterable

import chardet

from polynas.errors import InputError

# One for each script. Among the many for Latin letters, a guess from a few words is mostly wrong.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)

_log = logging.getLogger(__name__)


def decoded(raw: bytes, source: object) -> str:
    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) or 1)["encoding"]
    try:
        text = raw.decode(found or "utf-8")
    except UnicodeDecodeError:
        raise InputError(f"{source}: not text in a known encoding. Save it as UTF-8.") from None
    if found and not found.lower().startswith(("ascii", "utf")):
        _log.warning("%s was read as %s, which is a guess. Save it as UTF-8.", source, found)
    return text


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
