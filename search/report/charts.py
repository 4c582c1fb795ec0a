"""The page's charts, as plotly's JSON. Its Python classes would take seconds to validate it."""

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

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
from search.study.records import Record
from search.study.settings import trial_numbers

Chart = dict[str, Any]

_OUTLINE = {"color": "white", "width": 1}
_MARKERS: dict[str, dict[str, Any]] = {
    words.STOPPED: {"symbol": "circle-open", "size": 6},
    words.BEATEN: {"symbol": "circle", "size": 6, "opacity": 0.8},
    words.FRONT: {"symbol": "circle", "size": 10, "line": _OUTLINE},
    words.BASELINE: {"symbol": "diamond", "size": 12, "line": _OUTLINE},
    words.FINALIZED: {"symbol": "square", "size": 9, "line": _OUTLINE},
    words.PUBLISHED: {"symbol": "star", "size": 11},
}
ACCURACY_AXIS = {"tickformat": ".1~%"}
_LOG_AXIS = {"type": "log", "exponentformat": "SI", "minorloglabels": "complete"}
_COVERED_SIZE = 12
_GREY_CURVES = 100
_PLOT_PIXELS, _LETTER = (500, 310), 11
_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


def accuracy_against_costs(data: ReportData) -> list[Chart]:
    kinds = {cost: dots_by_colour(data, cost) for cost in data.costs}
    apart = set_apart(kinds)
    limits = {"range": shown} if (shown := accuracy_range(kinds.values())) else {}
    own = [
        _against(cost, x, limits, staircase(data, cost), data.goals.label)
        for cost, x in kinds.items()
    ]
    papers = (
        _against(x, {words.PUBLISHED: dots}, {}, [], "published accuracy")
        for x, dots in apart.items()
    )
    return [*own, *papers]


def in_hours_or_less(seconds: float) -> tuple[str, int]:
    return next((each for each in _UNITS if seconds >= 3 * each[1]), _UNITS[-1])


def hypervolume(steps: Sequence[tuple[float, float]], data: ReportData) -> Chart:
    unit, length = in_hours_or_less(steps[-1][0])
    seconds, volumes = zip(*steps, strict=True)
    line = line_through([each / length for each in seconds], volumes, words.FRONT, shape="hv")
    line |= {"hoverinfo": "x+y", "mode": "lines+markers", "marker": {"size": 4}}
    title = "hypervolume" if data.goals.costs else f"best {data.goals.label}"
    return chart_of(
        [line], f"{unit} of training, over all workers", title, x={"rangemode": "tozero"}
    )


def learning_curves(data: ReportData) -> Chart:
    listed = trial_numbers(data.listed)
    others = [each for each in data.records if each.epochs and each.number not in listed]
    groups = {
        words.BEATEN: others[:: 1 + len(others) // _GREY_CURVES],
        words.FRONT: [x for each in data.front if not each.is_baseline for x in each.runs],
        words.BASELINE: [each.first for each in data.baselines],
    }
    curves = [_curve(each, colour) for colour, group in groups.items() for each in group]
    longest = max(len(each.history) for each in data.records)
    axis = {"dtick": 1} if longest < 10 else {}
    return chart_of(curves, "epoch", f"validation {data.goals.label}", x=axis, y=ACCURACY_AXIS)


def _against(
    cost: str, kinds: dict[str, list[Dot]], limits: dict[str, Any], steps: list[Dot], title: str
) -> Chart:
    line = line_through(
        [x.cost for x in steps], [x.accuracy for x in steps], words.FRONT, shape="hv"
    )
    everything = [dot for each in kinds.values() for dot in each]
    across = log_axis([x.cost for x in everything]) if is_logarithmic(cost) else {}
    traces = [line, *(_dots(colour, each) for colour, each in kinds.items())]
    chart = chart_of(traces, words.COST_NAMES[cost], title, x=across, y=ACCURACY_AXIS | limits)
    chart["layout"]["annotations"] = [
        label
        for colour in (words.PUBLISHED, words.FINALIZED)
        for label in _names(kinds.get(colour, []), everything, colour, is_logarithmic(cost))
    ]
    return chart


def _names(named: list[Dot], everything: list[Dot], colour: str, is_log: bool) -> list[Chart]:
    if not named:
        return []
    across = math.log10 if is_log else float
    places = np.array([(across(x.cost), x.accuracy) for x in (*named, *everything)])
    shares = 0.1 + 0.8 * (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    points, names = (
        (shares * _PLOT_PIXELS)[: len(named)].tolist(),
        [x.lines[0].removesuffix(", finalized") for x in named],
    )
    style = {"arrowhead": 0, "arrowwidth": 0.5, "arrowcolor": colour, "standoff": 4}
    style |= {"font": {"size": _LETTER}, "borderpad": 0}
    return [
        {"x": x, "y": y, "ax": right, "ay": -up, "text": as_text(name), **style}
        for name, (x, y), (right, up) in zip(
            names, places.tolist(), offsets_for(points, names, _PLOT_PIXELS, _LETTER), strict=False
        )
    ]


def log_axis(costs: Sequence[float]) -> dict[str, Any]:
    # Over about a decade plotly would label every digit, and the labels would run together.
    is_crowded = bool(costs) and 4 * min(costs) < max(costs) < 100 * min(costs)
    return _LOG_AXIS | ({"dtick": "D2"} if is_crowded else {})


def _dots(colour: str, dots: Sequence[Dot]) -> dict[str, Any]:
    trace: dict[str, Any] = {
        "mode": "markers",
        "meta": colour,
        "name": words.LEGEND[colour],
        "x": [each.cost for each in dots],
        "y": [each.accuracy for each in dots],
        "customdata": [each.trial for each in dots],
        "text": [hover(each.lines) for each in dots],
        "hoverinfo": "text",
        "marker": {"color": colour, **_MARKERS[colour]},
    }
    if any(each.covered_by for each in dots):  # so that its rim shows
        sizes = (_COVERED_SIZE + 5 * min(x.covered_by, 3) if x.covered_by else 0 for x in dots)
        trace["marker"]["size"] = [each or _MARKERS[colour]["size"] for each in sizes]
    if colour != words.PUBLISHED and any(each.spread for each in dots):
        spreads = [each.spread or 0 for each in dots]
        trace["error_y"] = {"array": spreads, "color": colour, "thickness": 1.5, "width": 4}
    return trace


def _curve(record: Record, colour: str) -> dict[str, Any]:
    validated = record.readings
    epochs, accuracies = [x for x, _ in validated], [round(score, 4) for _, score in validated]
    return line_through(epochs, accuracies, colour) | {
        "mode": "lines" if validated[1:] else "markers",
        "marker": {"color": colour},
        "opacity": 0.5 if colour == words.BEATEN else 0.9,
        "text": hover([words.name_of(record), record.candidate.config.model.summary()]),
        "hoverinfo": "text+y",
    }


def line_through(
    x: Sequence[float], y: Sequence[float], colour: str, shape: str = "linear"
) -> dict[str, Any]:
    line = {"color": colour, "width": 1.5, "shape": shape}
    return {"mode": "lines", "x": x, "y": y, "line": line, "hoverinfo": "skip"}


def chart_of(
    traces: list[dict[str, Any]],
    across: str,
    up: str,
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
) -> Chart:
    def axis(title: str, own: dict[str, Any] | None) -> dict[str, Any]:
        plain = {"gridcolor": "#edf0f3", "zeroline": False, "automargin": True}
        return plain | {"title": {"text": title, "standoff": 8}} | (own or {})

    layout = {
        "xaxis": axis(across, x),
        "yaxis": axis(up, y),
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": "#333c45"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "align": "left", "font": {"color": "#1c242c"}},
        "showlegend": False,
    }
    return {"data": traces, "layout": layout}


def hover(lines: Sequence[str]) -> str:
    return "<br>".join([f"<b>{as_text(lines[0])}</b>", *map(as_text, lines[1:])])


def as_text(words: str) -> str:
    """plotly obeys tags in its labels, links among them."""
    return html.escape(words, quote=False)
