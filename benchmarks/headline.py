"""Draws the README's picture, from the first table of docs/results.md and the papers' figures."""

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from polynas.api import open_model
from polynas.config.baselines import paper_results
from polynas.config.datasets import DATASETS
from search.report.picture import draw_dots, name_dots
from search.report.points import Dot
from search.report.words import FINALIZED, PUBLISHED

_DOCS = Path(__file__).parents[1] / "docs"
_DATA = {"cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}
# The polynomial networks of up to 12M parameters, less the ablations.
_SHOWN = ("pinet18", "pdc", "dpdc", "rpolynet18", "dpolynet18", "cpolynext-lr")
_LEGEND = [
    "Ours, with their weights",
    "Published up to 12M, by their authors' figures",
]


def ours(data: str) -> list[Dot]:
    row = rf"^\| {_DATA[data]} \| `(polynas-[\w-]+)` \| ([\d.]+)"
    found = re.findall(row, (_DOCS / "results.md").read_text(encoding="utf-8"), re.MULTILINE)
    return sorted(
        Dot(open_model(name, data).costs.params, float(percent) / 100, None, [name], None)
        for name, percent in found
    )


def published(data: str) -> list[Dot]:
    return [
        Dot(each.costs["params"], each.accuracy, None, [each.title], None)
        for each in paper_results(data, DATASETS[data].classes)
        if each.name in _SHOWN
    ]


def main() -> None:
    figure = Figure((8, 3.4), dpi=200, layout="constrained")
    panels = dict(zip(_DATA, figure.subplots(1, 2, width_ratios=[3, 2]), strict=True))
    dots = {data: {FINALIZED: ours(data), PUBLISHED: published(data)} for data in _DATA}
    for data, axes in panels.items():
        front = dots[data][FINALIZED]
        axes.margins(0.12, 0.1)
        axes.plot([x.cost for x in front], [x.accuracy for x in front], FINALIZED, linewidth=0.8)
        draw_dots(axes, "params", dots[data])
        axes.set_title(f"Test accuracy on {_DATA[data]}", loc="left", fontsize=10)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params("y", steps=[1, 2, 5, 10])
    handles, _ = panels["cifar10"].get_legend_handles_labels()
    figure.legend(handles, _LEGEND, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for data, axes in panels.items():
        name_dots(axes, [each for kind in dots[data].values() for each in kind])
    figure.savefig(_DOCS / "front.png")


if __name__ == "__main__":
    main()
