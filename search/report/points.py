"""The points of a plot of accuracy against one cost, for the page and for the picture alike."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from polynas.output.text import compact, counted, percent
from polynas.text import first_few
from search.report import words
from search.report.data import ReportData
from search.study.settings import Setting

_LEAST_ROOM_BELOW = 0.04  # in accuracy
_NEAR = 5  # as a ratio of costs


class Dot(NamedTuple):
    cost: float
    accuracy: float
    spread: float | None
    lines: list[str]  # that describe it; the first is its name
    trial: int | None
    covered_by: int = 0  # how many are drawn over it, in the very same place


def dots_by_colour(data: ReportData, cost: str) -> dict[str, list[Dot]]:
    """In the order in which to draw them, and only the kinds that there are."""
    on_front = {each.number for each in data.front}
    searched = [each for each in data.settings if not each.is_baseline]
    beaten = (x for x in searched if x.status == "complete" and x.number not in on_front)
    dots = {
        words.STOPPED: _trials((each for each in searched if each.status == "stopped"), cost),
        words.BEATEN: _trials(beaten, cost),
        words.PUBLISHED: _published(data, cost),
        words.FRONT: _trials((each for each in searched if each.number in on_front), cost),
        words.BASELINE: _trials(data.baselines, cost),
        words.FINALIZED: _finalized(data, cost),
    }
    places = defaultdict[tuple[float, float], list[Dot]](list)
    for dot in itertools.chain(*dots.values()):
        places[dot[:2]].append(dot)

    def with_its_twins(dot: Dot) -> Dot:
        twins = places[dot[:2]]
        names = [each.lines[0] for each in twins if each is not dot]
        lines = [*dot.lines, f"In the same place: {first_few(names, 4)}"] if names else dot.lines
        return dot._replace(lines=lines, covered_by=len(twins) - 1 - twins.index(dot))

    return {colour: list(map(with_its_twins, each)) for colour, each in dots.items() if each}


def set_apart(kinds: dict[str, dict[str, list[Dot]]]) -> dict[str, list[Dot]]:
    """Take out the published points of each cost, if they would squash the search's own."""
    published = {cost: each.pop(words.PUBLISHED, []) for cost, each in kinds.items()}
    low, high = accuracy_range(kinds.values()) or (0, 0)

    def is_near(dot: Dot, cost: str) -> bool:
        own = [x.cost for each in kinds[cost].values() for x in each]
        is_level = low - (high - low) / 2 <= dot.accuracy <= high + (high - low) / 2
        return is_level and bool(own) and min(own) / _NEAR <= dot.cost <= max(own) * _NEAR

    if not all(is_near(dot, cost) for cost, dots in published.items() for dot in dots):
        return {cost: dots for cost, dots in published.items() if dots}
    for cost, dots in published.items():
        kinds[cost] = ({words.PUBLISHED: dots} if dots else {}) | kinds[cost]
    return {}


def staircase(data: ReportData, cost: str) -> list[Dot]:
    """The best accuracy within each cost."""
    steps: list[Dot] = []
    for dot in sorted(_trials(data.front, cost), key=lambda each: (each.cost, -each.accuracy)):
        if not steps or dot.accuracy > steps[-1].accuracy:
            steps.append(dot)
    return steps


def accuracy_range(kinds: Iterable[dict[str, list[Dot]]]) -> tuple[float, float] | None:
    """Around the front, which a few poor trials would otherwise squeeze into a line."""
    dots = [(colour, dot) for each in kinds for colour, some in each.items() for dot in some]
    ours = [dot.accuracy for colour, dot in dots if colour in (words.FRONT, words.BASELINE)]
    if not ours:
        return None
    reach = [dot.accuracy + side * (dot.spread or 0) for _, dot in dots for side in (-1, 1)]
    notable = (x.accuracy for colour, x in dots if colour not in (words.BEATEN, words.STOPPED))
    low = max(min(reach), min(notable) - max(max(ours) - min(ours), _LEAST_ROOM_BELOW) / 2)
    margin = 0.06 * max(max(reach) - low, _LEAST_ROOM_BELOW)
    return low - margin, max(reach) + margin


def is_logarithmic(cost: str) -> bool:
    """Whether its axis should be. A degree is a logarithm already."""
    return cost != "log2_degree"


def _trials(settings: Iterable[Setting], cost: str) -> list[Dot]:
    return [
        Dot(value, accuracy, each.spread, _describe(each, accuracy), each.number)
        for each in settings
        if (value := each.candidate.cost_metrics[cost]) is not None
        and (accuracy := each.score) is not None
    ]


def _describe(setting: Setting, accuracy: float) -> list[str]:
    config, costs = setting.candidate.config, setting.candidate.costs
    seeds = f" over {counted(len(setting.runs), 'seed')}" if setting.has_seeds else ""
    effort = setting.candidate.part or f"epoch {setting.first.epochs}/{config.train.epochs}"
    return [
        words.name_of(setting),
        config.model.summary(),
        f"{percent(accuracy, setting.spread)} validation{seeds}, after {effort}",
        f"{compact(costs.params)} parameters, {compact(costs.flops)} FLOPs",
    ]


def _finalized(data: ReportData, cost: str) -> list[Dot]:
    dots = []
    for trial, final in data.finalized.items():
        (mean, spread), model = final.score, final.candidate
        if mean is not None and (value := model.cost_metrics[cost]) is not None:
            effort = (
                f"{counted(len(final.tested), 'seed')} of "
                f"{counted(model.config.train.epochs, 'epoch')}"
            )
            name = f"{model.baseline or f'trial {trial}'}, finalized"
            lines = [name, model.config.model.summary(), f"{percent(mean, spread)} test, {effort}"]
            dots.append(Dot(value, mean, spread, lines, trial))
    return dots


def _published(data: ReportData, cost: str) -> list[Dot]:
    dots = []
    for each in data.published:
        if (value := each.costs.get(cost)) is not None:
            figure = f"{percent(each.accuracy, each.row.spread)} test, in {each.row.origin}"
            lines = [each.title, figure, "Not measured here"]
            dots.append(Dot(value, each.accuracy, each.row.spread, lines, None))
    return dots
