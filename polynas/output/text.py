"""Numbers and users' words as text for people."""

import re
import shlex
import statistics
from collections.abc import Iterable
from pathlib import Path

from polynas.text import counted as counted
from polynas.text import without_password as without_password


def compact(value: float | None) -> str:
    """11874130 as 11.9M."""
    if value is None:
        return ""
    shown = float(f"{value:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(shown) >= size:
            return f"{shown / size:g}{suffix}"
    return f"{shown:g}"


def size_in_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def percent(share: float | None, spread: float | None = None) -> str:
    if share is None:
        return ""
    return f"{share:.1%}" if spread is None else f"{100 * share:.1f} ± {spread:.1%}"


def mean_and_spread(values: Iterable[float | None]) -> tuple[float | None, float | None]:
    """The mean and sample standard deviation of those that are known."""
    known = [each for each in values if each is not None]
    return statistics.mean(known) if known else None, statistics.stdev(known) if known[1:] else None


def as_written(value: object) -> str:
    """A key's value as a space file has it, and short."""
    if isinstance(value, float):
        return f"{value:.3g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def signed_points(difference: float) -> str:
    return f"{100 * difference:+z.1f}".replace("-", "−")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def printable(text: str) -> str:
    """Show control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def short_path(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def command(*words: str | Path) -> str:
    """A line that can be pasted into a shell."""
    return shlex.join(short_path(word) if isinstance(word, Path) else word for word in words)
