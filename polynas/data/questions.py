"""Where data has two readings, the message names both and the key that settles it."""

import shlex
from collections.abc import Sequence
from typing import Any

from polynas.errors import ConfigError

_ANSWERS_SHOWN = 8


class QuestionError(ConfigError):
    likeliest: tuple[str, Any]
    """A key of `data` and its value, for `data.guess`."""


def question(doubt: str, key: str, values: Sequence[Any], *others: str) -> QuestionError:
    """The likeliest value comes first. `others` are further ways out, as the user types them."""
    ways = [*(setting(key, each) for each in values[:_ANSWERS_SHOWN]), *others]
    error = QuestionError(("data", key), f"{doubt}. Choose with {', or '.join(ways)}.")
    error.likeliest = key, values[0]
    return error


def setting(key: str, value: object) -> str:
    return f"--set {shlex.quote(f'data.{key}={value}')}"
