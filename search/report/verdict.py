"""Which of several searches is the better, and at which sizes."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from polynas.output.text import compact, percent
from search.report.data import ReportData
from search.report.noise import lead_of
from search.report.points import staircase
from search.report.words import COST_NAMES


class _Standing(NamedTuple):
    budget: float
    score: float  # the best within it
    leader: str | None  # None where the lead is within the noise
    lead: float | None  # None where no other search has a model so cheap


def verdict_on(searches: Mapping[str, ReportData]) -> list[str]:
    """A headline, and then a sentence for each stretch of the first cost."""
    cost = next(iter(searches.values())).costs[0]
    if not (standings := _standings(searches, cost)):
        return ["None of these searches has a complete trial yet."]
    stretches = itertools.groupby(standings, lambda each: (each.leader, each.lead is None))
    lines = [_in_words(list(each), COST_NAMES[cost]) for _, each in stretches]
    contested = [each for each in standings if each.lead is not None]
    leaders = list(dict.fromkeys(x.leader for x in contested or standings if x.leader is not None))
    if len(leaders) == 1:
        return [f"{leaders[0]} is the better search.", *lines]
    if leaders:
        return [f"It depends on the size: {' and '.join(leaders)} each lead somewhere.", *lines]
    return ["No search is better than another, beyond the noise.", *lines]


def _standings(searches: Mapping[str, ReportData], cost: str) -> list[_Standing]:
    stairs = {name: staircase(data, cost) for name, data in searches.items()}
    samples = min((x.validation_samples or 0 for x in searches.values()), default=0)
    found = []
    for budget in sorted({dot.cost for each in stairs.values() for dot in each}):
        within = {
            name: [x.accuracy for x in each if x.cost <= budget] for name, each in stairs.items()
        }
        (best, leader), *others = sorted(((x[-1], k) for k, x in within.items() if x), reverse=True)
        if not others:
            found.append(_Standing(budget, best, leader, None))
            continue
        lead = lead_of([best], [others[0][0]], samples)
        found.append(
            _Standing(budget, best, None if lead.is_noise or not lead.size else leader, lead.size)
        )
    return found


def _in_words(stretch: list[_Standing], cost: str) -> str:
    first, last = stretch[0], stretch[-1]
    ends = dict.fromkeys(compact(each.budget) for each in (first, last))
    where = f"With a budget of {' to '.join(ends)} {cost},"
    if first.lead is None:
        return f"{where} only {first.leader} has a model, which scores up to {percent(last.score)}."
    if first.leader is None:
        return f"{where} the best two are within the noise."
    lead = max(each.lead or 0 for each in stretch)
    return f"{where} {first.leader} leads by up to {100 * lead:.1f} points."
