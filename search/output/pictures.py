"""Pictures of one model at work, and how every picture is saved."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.figure import Figure

from polynas.config.datasets import Medium
from polynas.data.source import Pixels
from polynas.files import atomically
from search.output.text import printable

if TYPE_CHECKING:  # a report needs no torch
    from polynas.gradcam import Explanation
    from polynas.inference import Evaluation

_MOST_CLASSES_NAMED = 50
_MOST_CLASSES_COUNTED = 20
_LONGEST_LABEL = 32


def save(figure: Figure, file: Path) -> None:
    with atomically(file) as scratch, warnings.catch_warnings(action="ignore"):  # of odd glyphs
        figure.savefig(scratch, format=file.suffix[1:], dpi=150)
    figure.set_layout_engine("none")  # it is laid out now, and saving again need not repeat that


def label(text: str) -> str:
    """Users' words, which matplotlib would read as mathematics between dollar signs."""
    short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
    return printable(short).replace("$", r"\$")


def confusion_figure(found: "Evaluation") -> Figure:
    count = len(found.classes)
    side = min(3.5 + 0.3 * count, 12)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = found.confusion / np.maximum(found.samples, 1)[:, None]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(image, label="share of the true class", shrink=0.8)
    axes.set(xlabel="predicted class", ylabel="true class")
    if count <= _MOST_CLASSES_NAMED:
        names = list(map(label, found.classes))
        axes.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(count), names)
    for row, column in np.argwhere(found.confusion) if count <= _MOST_CLASSES_COUNTED else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        text = str(found.confusion[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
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
