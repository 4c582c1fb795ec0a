"""Tables for a paper, which compile whatever their names hold."""

import re
import unicodedata
from collections.abc import Sequence

_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a row's end they would be its arguments
    **{
        x: rf"\text{name}{{}}"
        for x, name in zip(
            "\\~^<>|",
            ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"),
            strict=True,
        )
    },
    **{
        x: f"${name}$"
        for x, name in zip(
            "×±−→Δ₂Φαρ",
            (r"\times", r"\pm", "-", r"\to", r"\Delta", "_2", r"\Phi", r"\alpha", r"\rho"),
            strict=True,
        )
    },
    "Π": r"$\Pi$",
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁ]")
_LONGEST_CELL = 1000
_FITTED = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth"
    r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0"
)

Rows = Sequence[Sequence[str]]


def escaped(text: str) -> str:
    return "".join(map(_escaped, unicodedata.normalize("NFC", text[:_LONGEST_CELL])))


def table(
    caption: str,
    headers: Sequence[str],
    columns: str,
    groups: Sequence[Rows],
    rows_on_a_page: int = 40,
) -> str:
    """A rule parts the `groups`. A long table goes on in further ones, a page each."""
    rows = [(_line(row), place == 0) for group in groups for place, row in enumerate(group)]
    parts = [r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit."]
    for start in range(0, len(rows) or 1, rows_on_a_page):
        parts += [r"\clearpage"] if start else []
        parts += [r"\begin{table}", r"\centering\small"]
        parts.append(rf"\caption{{{escaped(caption)}{' Continued.' if start else ''}}}")
        parts += [r"\sbox0{%", rf"\begin{{tabular}}{{{columns}}}", r"\toprule", _line(headers)]
        for place, (line, opens) in enumerate(rows[start : start + rows_on_a_page]):
            parts += [r"\midrule", line] if opens or not place else [line]
        parts += [r"\bottomrule", r"\end{tabular}}", _FITTED, r"\end{table}"]
    return "\n".join(parts) + "\n"


def _escaped(letter: str) -> str:
    if letter in _SIGNS:
        return _SIGNS[letter]
    if not letter.isprintable():
        return " "
    is_known = letter < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    if letter.isascii() or is_known or letter in "–—":
        return letter
    # pdfTeX stops at a letter that it has no font for. XeTeX and LuaTeX take any.
    return rf"\ifdefined\Umathcode {letter}\else(U+{ord(letter):04X})\fi{{}}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(map(escaped, cells)) + r" \\"
