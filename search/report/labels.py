"""Places a name beside each point, clear of the other names and points where there is room."""

from collections.abc import Sequence
from typing import NamedTuple

_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))
_GAPS = (5, 14, 24, 36, 50)
_LETTER_WIDTH = 0.6  # of its height


class _Box(NamedTuple):
    x: float  # of its middle
    y: float
    width: float
    height: float

    def overlap(self, other: "_Box") -> float:
        across = (self.width + other.width) / 2 - abs(self.x - other.x)
        up = (self.height + other.height) / 2 - abs(self.y - other.y)
        return max(min(across, self.width, other.width), 0) * max(
            min(up, self.height, other.height), 0
        )


def offsets_for(
    points: Sequence[tuple[float, float]],
    names: Sequence[str],
    size: tuple[float, float],
    letter: float,
) -> list[tuple[float, float]]:
    """From each point to the middle of its name. All are in the units of the plot's `size`."""
    plot = _Box(size[0] / 2, size[1] / 2, *size)
    taken, offsets = [_Box(x, y, letter, letter) for x, y in points], []
    for (x, y), name in zip(points, names, strict=True):
        width, height = _LETTER_WIDTH * letter * len(name), 1.2 * letter
        places = (
            _Box(x + across * (gap + width / 2), y + up * (gap + height / 2 - 2), width, height)
            for gap in _GAPS
            for across, up in _SIDES
        )
        best = min(
            places, key=lambda box: round(sum(map(box.overlap, taken)) - 2 * box.overlap(plot))
        )
        taken.append(best)
        offsets.append((best.x - x, best.y - y))
    return offsets
