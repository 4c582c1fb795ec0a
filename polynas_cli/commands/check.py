"""`polynas check`."""

import dataclasses
import json
import math
import sys
from typing import Annotated

from typer import Argument, Option

from polynas.errors import InputError
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import compact, counted, duration, size_in_bytes
from polynas_cli.options import AsJson, Assignments, Data
from search.output.loading import decode_showing_progress
from search.space.dimensions import distinct_dimensions
from search.space.space import Space
from search.space.suiting import suited
from search.space.survey import Survey, require_feasible, survey

_REASONS_SHOWN = 5


def main(
    space: Annotated[str, Argument(metavar="SPACE", help="The search space.")],
    data: Data = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few steps, and estimate time, memory and disk.")
    ] = False,
    gpus: Annotated[
        int | None, Option(min=0, help="To estimate for. Default: this machine's.")
    ] = None,
) -> None:
    """Validate a space, and show its size, cost ranges and feasible share."""
    if gpus is not None and not estimate:
        raise InputError("--gpus is for --estimate.")
    found = survey(Space.load(space, data, assignments or ()))
    if not as_json:
        _show(found)
    figures = _estimate(found, gpus, Terminal(sys.stderr if as_json else None)) if estimate else {}
    if as_json:
        print(json.dumps(_summary(found) | figures, indent=2))


def _estimate(surveyed: Survey, gpus: int | None, terminal: Terminal) -> dict[str, object]:
    from search.estimate import estimate  # late, since it imports the training loop

    dataset = decode_showing_progress(surveyed.space.task, terminal)
    space, dataset, choices = suited(surveyed.space, dataset)
    for line in choices:
        terminal.say(line)
    with terminal.status("Timing a few steps"):
        found = estimate(space, surveyed.feasible or [require_feasible(space)], dataset, gpus)
    places = counted(found.workers, "core" if found.gpu_hours is None else "GPU")
    cost = "" if found.gpu_hours is None else f", which is {compact(found.gpu_hours)} GPU hours"
    terminal.say(
        f"\nAbout {duration(found.seconds)} for {counted(found.trials, 'trial')} on {places}{cost}",
        "bold",
    )
    terminal.say(
        f"Memory: {size_in_bytes(found.peak_memory_bytes)} of RAM in all. "
        f"Disk: {size_in_bytes(found.disk_bytes)}, with the decoded data."
    )
    if found.timed_on is None:
        terminal.warn(
            "There is no GPU here to time, so that is a guess from FLOPs. Repeat it on one."
        )
    else:
        terminal.say(
            f"That is from random draws, timed on {found.timed_on}. The sampler may prefer others."
        )
    return dataclasses.asdict(found)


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
