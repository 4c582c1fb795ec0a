"""`polynas baselines`."""

import dataclasses
import json
from typing import Any

from polynas.bundle import Bundle
from polynas.config.baselines import baseline_names, find_baseline
from polynas.config.datasets import Task
from polynas.config.document import Document
from polynas.config.resolve import apply_flags, requested_data, resolve
from polynas.costing import costs_of
from polynas.data.identification import identify
from polynas.errors import CombinationError
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import compact, percent
from polynas.shipped import shipped_weights
from polynas_cli.options import AsJson, Data

_COSTS_LISTED = ("params", "flops", "log2_degree", "he_compatible")


def main(data: Data = None, as_json: AsJson = False) -> None:
    """List the named networks, with our counts beside the papers' figures."""
    flags = Document({}, "--data")
    apply_flags(flags, data, ())
    with flags.locating():
        task = identify(requested_data(flags.tree))
    entries = [_entry(name, task) for name in baseline_names()]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    headers = ("name", "layout", "params", "paper's", "flops", "paper's", "paper's accuracy")
    terminal = Terminal()
    terminal.say(f"On {task.label}: {task.input_shape} inputs, {task.facts.classes} classes\n")
    terminal.print(make_table(headers, [_row(entry) for entry in entries], text=headers[:2]))
    terminal.say("\nWe count params and flops. The paper's columns are its authors' figures.")
    terminal.say("A layout is published, inferred from a paper's text, searched, or chosen by us.")
    for entry in (each for each in entries if each["weights"]):
        data, accuracy = entry["weights"]["data"], percent(entry["weights"]["test_accuracy"])
        terminal.say(
            f"{entry['name']} has weights, from {data} alone: {accuracy} test accuracy on the "
            "machine that trained them."
        )
    terminal.say(
        "polynas-pretrained has shared weights for train.start_from, from Tiny ImageNet and "
        "CIFAR-100. They are for research only."
    )
    if any("params" not in entry for entry in entries):
        terminal.say("A network without counts is too deep for these inputs.")


def _entry(name: str, task: Task) -> dict[str, Any]:
    baseline = find_baseline(name)
    try:
        model = resolve({"base": name}, task).model
        found = costs_of(model, task.input_shape, task.facts.classes, encrypted=False)
        costs = {k: v for k, v in dataclasses.asdict(found).items() if k in _COSTS_LISTED}
    except CombinationError:
        costs = {}
    return {
        **baseline.model_dump(include={"name", "title", "paper", "layout"}),
        **costs,
        "weights": _weights_of(name),
        "published": [
            row.model_dump(exclude_none=True)
            for row in baseline.published_on(task.data.name, task.facts.classes)
        ],
    }


def _weights_of(name: str) -> dict[str, Any] | None:
    if (folder := shipped_weights().get(name)) is None:
        return None
    bundle = Bundle.read(folder)
    return {"data": bundle.config.data.name, "test_accuracy": bundle.metrics["test_accuracy"]}


def _row(entry: dict[str, Any]) -> list[str]:
    paper = {key: value for row in entry["published"] for key, value in row.items()}
    counts = (compact(each.get(key)) for key in ("params", "flops") for each in (entry, paper))
    return [
        entry["name"],
        entry["layout"],
        *counts,
        percent(paper.get("accuracy"), paper.get("spread")),
    ]
