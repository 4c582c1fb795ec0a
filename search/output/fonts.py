"""Finds this machine's fonts for letters that matplotlib's own lacks."""

import functools
import logging
from contextlib import suppress

from matplotlib import font_manager, ft2font

_DEFAULT = "DejaVu Sans"

_log = logging.getLogger("polynas")
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it remarks on weights


def families_for(text: str) -> list[str]:
    return list(dict.fromkeys([_DEFAULT, *filter(None, map(_family_with, text))]))


def drawable(text: str) -> str:
    """With its code in place of a letter that no font has, which at least tells names apart."""
    if all(map(_family_with, text)):
        return text
    _warn_once()
    return "".join(x if _family_with(x) else f"[{ord(x):X}]" for x in text)


@functools.cache
def _warn_once() -> None:
    _log.warning(
        "No font here has some letters of these names, so their codes are drawn. Install Noto."
    )


@functools.cache
def _family_with(letter: str) -> str | None:
    if letter.isascii() or _font(font_manager.findfont(_DEFAULT)).get_char_index(ord(letter)):
        return _DEFAULT
    # Not from matplotlib's own list, which misses what was installed after it was made.
    for file in _installed():
        with suppress(OSError, RuntimeError, NotImplementedError):
            if (font := _font(file)).get_char_index(ord(letter)) and font.scalable:
                font_manager.fontManager.addfont(file)
                return str(font_manager.ttfFontProperty(font).name)
    return None


@functools.cache
def _installed() -> list[str]:
    """Plain ones first."""
    return sorted(font_manager.findSystemFonts(), key=lambda x: ("Regular" not in x, len(x), x))


def _font(file: str) -> ft2font.FT2Font:
    return ft2font.FT2Font(str(file))
