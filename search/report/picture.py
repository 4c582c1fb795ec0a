"""The front as a figure for a paper."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from search.output.text import compact
from search.report import words
from search.report.data import ReportData
from search.report.points import Dot, accuracy_range, dots_by_colour, is_logarithmic, staircase

_MARKERS = {  # shape and size. Stopped trials are left out.
    words.BEATEN: ("o", 3),
    words.FRONT: ("o", 5.5),
    words.BASELINE: ("D", 6),
    words.FINALIZED: ("s", 5),
    words.PUBLISHED: ("*", 8),
}
_WIDE_RANGE = 100  # of costs, over which powers of ten are ticks enough


def front_figure(data: ReportData) -> Figure:
    figure = Figure((max(3.8 * len(data.costs), 6.5), 3.7), layout="constrained")
    panels = figure.subplots(1, len(data.costs), sharey=True, squeeze=False)[0]
    handles: dict[str, Artist] = {}
    kinds = {cost: dots_by_colour(data, cost) for cost in data.costs}
    for axes, cost in zip(panels, kinds, strict=True):
        _draw(axes, data, cost, {k: dots for k, dots in kinds[cost].items() if k in _MARKERS})
        handles |= {
            text: each for each, text in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    if limits := accuracy_range(kinds.values()):
        panels[0].set_ylim(limits)
    panels[0].set_ylabel("accuracy")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    if labels := [text for text in words.LEGEND.values() if text in handles]:
        entries = [handles[text] for text in labels]
        figure.legend(
            entries, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=8
        )
    return figure


def _draw(axes: Axes, data: ReportData, cost: str, kinds: dict[str, list[Dot]]) -> None:
    steps = staircase(data, cost)
    x, y = [each.cost for each in steps], [each.accuracy for each in steps]
    axes.step(x, y, where="post", color=words.FRONT, linewidth=1, zorder=2.5)
    for colour, dots in kinds.items():
        shape, size = _MARKERS[colour]
        axes.errorbar(
            [each.cost for each in dots],
            [each.accuracy for each in dots],
            [each.spread or 0 for each in dots] if colour == words.FINALIZED else None,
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
        axes.xaxis.set_major_locator(
            LogLocator(subs=[1] if high > _WIDE_RANGE * low else [1, 2, 5])
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(words.COST_NAMES[cost])
    axes.grid(color="#edf0f3")
    axes.spines[["top", "right"]].set_visible(False)
