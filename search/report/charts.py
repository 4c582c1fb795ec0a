"""The page's charts, as plotly's JSON. Its Python classes would take seconds to validate it."""

import html
from collections.abc import Sequence
from typing import Any

from search.report import words
from search.report.data import ReportData
from search.report.keys import Importance
from search.report.points import Dot, accuracy_range, dots_by_colour, is_logarithmic, staircase
from search.study.records import Record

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
_ACCURACY_AXIS = {"tickformat": ".1~%"}
_LOG_AXIS = {"type": "log", "exponentformat": "SI", "minorloglabels": "complete"}
_GREY_CURVES = 100
_KEYS_SHOWN = 12
_UNITS = (("hours", 3600), ("minutes", 60), ("seconds", 1))


def accuracy_against_costs(data: ReportData) -> list[Chart]:
    kinds = {cost: dots_by_colour(data, cost) for cost in data.costs}
    limits = {"range": shown} if (shown := accuracy_range(kinds.values())) else {}
    return [_accuracy_against(cost, each, limits, data) for cost, each in kinds.items()]


def hypervolume(steps: Sequence[tuple[float, float]], data: ReportData) -> Chart:
    unit, length = next((x for x in _UNITS if steps[-1][0] >= 3 * x[1]), _UNITS[-1])
    seconds, volumes = zip(*steps, strict=True)
    line = _line([each / length for each in seconds], volumes, words.FRONT, shape="hv")
    line |= {"hoverinfo": "x+y", "mode": "lines+markers", "marker": {"size": 4}}
    title = "hypervolume" if data.goals.costs else "best accuracy"
    return _chart([line], f"{unit} of training, over all workers", title, x={"rangemode": "tozero"})


def learning_curves(data: ReportData) -> Chart:
    listed = {each.number for each in data.listed}
    others = [each for each in data.records if each.history and each.number not in listed]
    groups = {
        words.BEATEN: others[:: 1 + len(others) // _GREY_CURVES],
        words.FRONT: [each for each in data.front if not each.is_baseline],
        words.BASELINE: data.baselines,
    }
    curves = [_curve(each, colour) for colour, group in groups.items() for each in group]
    longest = max(len(each.history) for each in data.records)
    axis = {"dtick": 1} if longest < 10 else {}
    return _chart(curves, "epoch", "validation accuracy", x=axis, y=_ACCURACY_AXIS)


def key_importance(found: Importance) -> Chart:
    shown = [each for each in found.losses.items() if each[1] > 0][:_KEYS_SHOWN]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [loss for _, loss in shown],
        "y": [_text(key) for key, _ in shown],
        "marker": {"color": words.FRONT},
        "hoverinfo": "x",
    }
    keys = {"autorange": "reversed", "type": "category", "dtick": 1, "showgrid": False}
    title = "explained variance that is lost without it"
    return _chart([bars], title, "", x={"tickformat": ".0%"}, y=keys)


def _accuracy_against(
    cost: str, kinds: dict[str, list[Dot]], limits: dict[str, Any], data: ReportData
) -> Chart:
    steps = staircase(data, cost)
    line = _line([x.cost for x in steps], [x.accuracy for x in steps], words.FRONT, shape="hv")
    dots = [_dots(colour, each) for colour, each in kinds.items()]
    return _chart(
        [line, *dots],
        words.COST_NAMES[cost],
        "accuracy",
        x=_log_axis([x.cost for each in kinds.values() for x in each])
        if is_logarithmic(cost)
        else {},
        y=_ACCURACY_AXIS | limits,
    )


def _log_axis(costs: Sequence[float]) -> dict[str, Any]:
    # Over about a decade plotly would label every digit, and the labels would run together.
    is_crowded = bool(costs) and 4 * min(costs) < max(costs) < 100 * min(costs)
    return _LOG_AXIS | ({"dtick": "D2"} if is_crowded else {})


def _dots(colour: str, dots: Sequence[Dot]) -> dict[str, Any]:
    trace = {
        "mode": "markers",
        "meta": colour,
        "name": words.LEGEND[colour],
        "x": [each.cost for each in dots],
        "y": [each.accuracy for each in dots],
        "customdata": [each.trial for each in dots],
        "text": [_hover(each.lines) for each in dots],
        "hoverinfo": "text",
        "marker": {"color": colour, **_MARKERS[colour]},
    }
    if colour == words.FINALIZED:
        spreads = [each.spread or 0 for each in dots]
        trace["error_y"] = {"array": spreads, "color": colour, "thickness": 1.5, "width": 4}
    return trace


def _curve(record: Record, colour: str) -> dict[str, Any]:
    validated = [each for each in record.history if each["val_accuracy"] is not None]
    epochs = [each["epoch"] for each in validated]
    accuracies = [round(each["val_accuracy"] or 0, 4) for each in validated]
    return _line(epochs, accuracies, colour) | {
        "mode": "lines" if validated[1:] else "markers",
        "marker": {"color": colour},
        "opacity": 0.5 if colour == words.BEATEN else 0.9,
        "text": _hover([words.name_of(record), record.candidate.config.model.summary()]),
        "hoverinfo": "text+y",
    }


def _line(
    x: Sequence[float], y: Sequence[float], colour: str, shape: str = "linear"
) -> dict[str, Any]:
    line = {"color": colour, "width": 1.5, "shape": shape}
    return {"mode": "lines", "x": x, "y": y, "line": line, "hoverinfo": "skip"}


def _chart(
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


def _hover(lines: Sequence[str]) -> str:
    return "<br>".join([f"<b>{_text(lines[0])}</b>", *map(_text, lines[1:])])


def _text(words: str) -> str:
    """plotly obeys tags in its labels, links among them."""
    return html.escape(words, quote=False)
