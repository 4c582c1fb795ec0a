"""Pictures of data and of one model at work, and how every picture is saved."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from polynas.config.datasets import Medium
from polynas.data.source import Pixels
from polynas.files import atomically
from polynas.output.text import printable
from search.output.fonts import drawable, families_for

if TYPE_CHECKING:  # a report needs no torch
    from polynas.gradcam import Explanation
    from polynas.inference import Evaluation

_MOST_CLASSES_NAMED = 50
_MOST_CLASSES_COUNTED = 20
_MOST_CELLS = 500
_LONGEST_LABEL = 32


def save(figure: Figure, file: Path) -> None:
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(families_for(text.get_text()))
    with (
        atomically(file) as scratch,
        warnings.catch_warnings(action="ignore"),  # of odd glyphs
        matplotlib.rc_context({"pdf.fonttype": 42}),  # publishers refuse Type 3
    ):
        figure.savefig(scratch, format=file.suffix[1:], dpi=150)
    figure.set_layout_engine("none")  # it is laid out now, and saving again need not repeat that


def label(text: str) -> str:
    """Users' words, which matplotlib would read as mathematics between dollar signs."""
    short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
    return drawable(printable(short)).replace("$", r"\$")


def confusion_figure(found: "Evaluation") -> Figure:
    count, cells = len(found.classes), found.confusion.tocoo()
    side = min(3.5 + 0.3 * count, 12)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    # Beyond what pixels can show, a cell has the largest share of several classes.
    step = math.ceil(count / _MOST_CELLS)
    shares = np.zeros((math.ceil(count / step),) * 2)
    values = cells.data / found.answers.samples[cells.row]
    np.maximum.at(shares, (cells.row // step, cells.col // step), values)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    image.set_extent((-0.5, count - 0.5, count - 0.5, -0.5))
    figure.colorbar(image, label="share of the true class", shrink=0.8)
    axes.set(xlabel="predicted class", ylabel="true class")
    if count <= _MOST_CLASSES_NAMED:
        names = list(map(label, found.classes))
        axes.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(count), names)
    counted = zip(cells.row, cells.col, cells.data, strict=True)
    for row, column, number in counted if count <= _MOST_CLASSES_COUNTED else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(number), ha="center", va="center", color=colour, size=8)
    return figure


def contact_sheet(samples: Sequence[tuple[str, Sequence[Pixels]]], medium: Medium) -> Figure:
    """A row for each class."""
    across = max(len(pictures) for _, pictures in samples)
    figure = Figure((2 + 0.8 * across, 0.3 + 0.85 * len(samples)), layout="constrained")
    axes = figure.subplots()
    for row, (_, pictures) in enumerate(samples):
        for column, pixels in enumerate(pictures):
            upright = pixels[::-1] if medium == "audio" else pixels  # bass below
            place = (column, column + 0.95, row + 0.95, row)
            axes.imshow(
                upright, cmap="gray", vmin=0, vmax=255, extent=place, interpolation="nearest"
            )
    axes.set(xlim=(0, across), ylim=(len(samples), 0), xticks=[], frame_on=False)
    axes.set_yticks(np.arange(len(samples)) + 0.5, [label(name) for name, _ in samples])
    axes.tick_params(length=0)
    return figure


def explanation_figure(
    pixels: Pixels, medium: Medium, name: str, answer: str, found: "Explanation"
) -> Figure:
    figure = Figure((6, 3.5), layout="constrained")
    origin: Literal["lower", "upper"] = "lower" if medium == "audio" else "upper"  # bass below
    panels = figure.subplots(1, 2)
    for axes, title in zip(panels, (name, answer), strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, origin=origin)
        axes.set(title=label(title), xticks=[], yticks=[])
    panels[1].imshow(found.heat.numpy(), cmap="turbo", alpha=0.5, vmin=0, vmax=1, origin=origin)
    panels[0].set_xlabel("the network's input")
    panels[1].set_xlabel(f"Grad-CAM at {label(found.layer)}")
    return figure
