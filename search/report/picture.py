"""The front as a figure for a paper."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from polynas.output.text import compact
from search.report import words
from search.report.data import ReportData
from search.report.labels import offsets_for
from search.report.points import (
    Dot,
    accuracy_range,
    dots_by_colour,
    is_logarithmic,
    set_apart,
    staircase,
)

_MARKERS = {  # shape and size. Stopped trials are left out.
    words.BEATEN: ("o", 3),
    words.FRONT: ("o", 5.5),
    words.BASELINE: ("D", 6),
    words.FINALIZED: ("s", 5),
    words.PUBLISHED: ("*", 8),
}
_NARROW_RANGE = 5
_LETTER = 6  # in points
_WIDE_RANGE = 100  # of costs, over which powers of ten are ticks enough


def front_figure(data: ReportData) -> Figure:
    kinds = {cost: dots_by_colour(data, cost) for cost in data.costs}
    apart = set_apart(kinds)
    figure = Figure((max(3.8 * len(kinds), 6.5), 6.6 if apart else 3.7), layout="constrained")
    rows = figure.subplots(1 + bool(apart), len(kinds), sharey="row", squeeze=False)
    stars = {}
    for axes, cost in zip(rows[0], kinds, strict=True):
        steps = staircase(data, cost)
        x, y = [each.cost for each in steps], [each.accuracy for each in steps]
        axes.step(x, y, where="post", color=words.FRONT, linewidth=1, zorder=2.5)
        draw_dots(axes, cost, {k: dots for k, dots in kinds[cost].items() if k in _MARKERS})
        stars[axes] = kinds[cost].get(words.PUBLISHED, [])
    for axes, cost in zip(rows[1], kinds, strict=True) if apart else ():
        axes.margins(0.2, 0.12)
        axes.set_visible(cost in apart)
        stars[axes] = apart.get(cost, [])
        draw_dots(axes, cost, {words.PUBLISHED: apart[cost]} if cost in apart else {})
    if limits := accuracy_range(kinds.values()):
        rows[0, 0].set_ylim(limits)
    for row, title in zip(rows, (data.goals.label, "published accuracy"), strict=False):
        row[0].set_ylabel(title)
        row[0].yaxis.set_major_formatter(PercentFormatter(1))
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in rows.flat)
    handles: dict[str, Artist] = {text: each for some in pairs for each, text in some}
    if labels := [text for text in words.LEGEND.values() if text in handles]:
        entries = [handles[text] for text in labels]
        figure.legend(
            entries, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=8
        )
    if any(stars.values()):
        figure.draw_without_rendering()  # names are placed by where things end up
        figure.set_layout_engine("none")
        for axes, dots in stars.items():
            name_dots(axes, dots)
    return figure


def name_dots(axes: Axes, dots: list[Dot]) -> None:
    """The figure's layout must be settled."""
    points_a_pixel = 72 / axes.figure.dpi
    places, names = [(x.cost, x.accuracy) for x in dots], [x.lines[0] for x in dots]
    corner, (width, height) = axes.bbox.min, np.array(axes.bbox.size) * points_a_pixel
    points = [tuple((axes.transData.transform(x) - corner) * points_a_pixel) for x in places]
    line = {"arrowstyle": "-", "color": words.PUBLISHED, "linewidth": 0.4, "shrinkA": 0}
    offsets = offsets_for(points, names, (width, height), _LETTER)
    for name, place, offset in zip(names, places, offsets, strict=True):
        text = axes.annotate(name, place, offset, textcoords="offset points", arrowprops=line)
        text.set(ha="center", va="center", fontsize=_LETTER, color="#444444")


def draw_dots(axes: Axes, cost: str, kinds: dict[str, list[Dot]]) -> None:
    for colour, dots in kinds.items():
        shape, size = _MARKERS[colour]
        axes.errorbar(
            [each.cost for each in dots],
            [each.accuracy for each in dots],
            [each.spread or 0 for each in dots]
            if colour != words.PUBLISHED and any(x.spread for x in dots)
            else None,
            fmt=shape,
            color=colour,
            markersize=size,
            capsize=2,
            label=words.LEGEND[colour],
            zorder=2 if colour == words.BEATEN else 3,
        )
    if kinds and is_logarithmic(cost):
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        powers = LogLocator(subs=[1] if high > _WIDE_RANGE * low else [1, 2, 5])
        axes.xaxis.set_major_locator(powers if high > _NARROW_RANGE * low else MaxNLocator(4))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(words.COST_NAMES[cost])
    axes.grid(color="#edf0f3")
    axes.spines[["top", "right"]].set_visible(False)
