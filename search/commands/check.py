"""`polynas check`."""

import json
import math
from collections.abc import Sequence

from search.output.terminal import Terminal, make_table
from search.output.text import compact, counted
from search.space.dimensions import distinct_dimensions
from search.space.space import Space
from search.space.survey import Survey, survey

_REASONS_SHOWN = 5


def check_space(file: str, data: str | None, assignments: Sequence[str], *, as_json: bool) -> None:
    found = survey(Space.load(file, data, assignments))
    if as_json:
        print(json.dumps(_summary(found), indent=2))
    else:
        _show(found)


def _summary(found: Survey) -> dict[str, object]:
    space = found.space
    return {
        "name": space.name,
        "dimensions": [each.name for each in distinct_dimensions(space.template)],
        "size": None if space.size == math.inf else int(space.size),
        "draws": found.draws,
        "feasible_share": len(found.feasible) / found.draws,
        "infeasible": dict(found.objections.most_common()),
        "costs": {k: {"min": low, "max": high} for k, (low, high) in found.cost_ranges().items()},
        "baselines": {each.baseline: each.cost_metrics for each in space.baselines},
    }


def _show(found: Survey) -> None:
    space, terminal = found.space, Terminal()
    size = "some continuous" if space.size == math.inf else f"{space.size:,.0f} points"
    keys = counted(len(distinct_dimensions(space.template)), "dimension")
    terminal.say(f"{space.document.source} is valid: {keys}, {size}.", "bold")
    terminal.say(f"Data: {space.task.label}, {space.task.input_shape}")
    terminal.say(f"Objectives: {', '.join(space.goals.objectives)}")
    extent = "points" if found.draws == space.size else "random draws"
    share = len(found.feasible) / found.draws
    terminal.say(f"Feasible: {share:.0%} of {found.draws} {extent}")
    for reason, count in found.objections.most_common(_REASONS_SHOWN):
        terminal.say(f"  {count / found.draws:4.0%}  {reason}")
    ranges = found.cost_ranges()
    rows = [
        ("lowest drawn", *(compact(low) for low, _ in ranges.values())),
        ("highest drawn", *(compact(high) for _, high in ranges.values())),
    ]
    for each in space.baselines:
        rows.append((str(each.baseline), *(compact(each.cost_metrics[name]) for name in ranges)))
    terminal.say()
    terminal.print(make_table(("", *ranges), rows, text=("",)))
