"""Errors whose message says all there is to say, so that they need no traceback."""

import difflib
from collections.abc import Iterable, Sequence

KeyPath = tuple[str | int, ...]

_FAULTS_NAMED = 200


class RunError(RuntimeError):
    """The input was right, but the work could not go on."""


class InputError(ValueError):
    """The input is wrong. The message names the cause."""


class NewerFormatError(InputError):
    """A later polynas wrote the file, which is therefore not to be called damaged."""


class ConfigError(InputError):
    """An `InputError` about one key, so that whoever read the file can add its line."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.problem}" if self.path else self.problem


class CombinationError(ConfigError):
    """Values that are each valid do not fit together. A search skips such a draw."""


def cause_of(error: object) -> str:
    """Another library's message, cut to fit in a sentence of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".:\r") or type(error).__name__


def require_known_version(found: int, newest: int, what: object) -> None:
    if found > newest:
        raise NewerFormatError(f"{what} was written by a newer polynas. Upgrade to open it.")


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    words = sorted(set(known))
    by_lower = {each.lower(): each for each in words}
    if close := difflib.get_close_matches(str(word).lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(words)}."


def all_of(faults: Sequence[str], heading: str) -> InputError:
    """One error for many files, so that they can be mended in one go."""
    if len(faults) == 1:
        return InputError(faults[0])
    unnamed = [f"and {len(faults) - _FAULTS_NAMED:,} more."] if faults[_FAULTS_NAMED:] else []
    lines = [f"{len(faults):,} {heading}:", *faults[:_FAULTS_NAMED], *unnamed]
    return InputError("\n  ".join(lines))
