"""`polynas describe`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from polynas.api import open_model
from polynas.config.baselines import Published
from polynas.config.recipes import RECIPE_KEYS
from polynas.cost.layers import costs_by_layer
from polynas.cost.trace import trace
from polynas.cost.weightless import build_weightless
from polynas.depth_advice import require_swaps_suffice
from polynas.he.compiler.lowering import UnencryptableError, lower
from polynas.he.compiler.parameters import MAX_DEPTH
from polynas.he.timing import operation_costs
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import compact, percent
from polynas_cli.options import AsJson, Assignments, Data, Model, TrustBuilder
from search.output.loading import backbone_in_words

_LAYOUTS = {
    "published": "The paper gives this layout.",
    "inferred": "We inferred this layout from the paper's text and counts.",
    "searched": "A polynas search found this layout.",
    "chosen": "We chose this layout by its costs.",
}


def main(
    model: Model,
    data: Data = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Show a model's layers and costs."""
    opened = open_model(model, data, assignments or (), trust_builder=trust_builder)
    if opened.bundle and opened.bundle.behaviour and (folder := Path(model).expanduser()).is_dir():
        opened.bundle.load_network(folder)  # its figures hold only for the code that it had
    config, task, costs, baseline, bundle, _ = opened
    backbone = task.facts.backbone
    network = build_weightless(config.model, task.input_shape, task.facts.classes)
    layers = costs_by_layer(network, task.input_shape)
    graph = trace(network, task.input_shape, dict(network.named_modules()))
    unmerged, obstacle = None, None
    try:
        unmerged = lower(graph, weightless=True, merge=False).depth
    except UnencryptableError as error:
        obstacle = str(error)
    published = baseline.published_on(task.data.name, task.facts.classes) if baseline else []
    # A bundle's accuracies hold only for the config that it was trained with.
    stored = bundle.metrics if bundle and bundle.config == config else {}
    accuracies = {
        key: value
        for key, value in stored.items()
        if key.endswith("accuracy") and value is not None
    }
    if as_json:
        description: dict[str, Any] = {
            **accuracies,
            "backbone": backbone and backbone.model_dump(mode="json"),
            "started_from": bundle and bundle.started_from,
            **dataclasses.asdict(costs),
            "he_depth_unmerged": unmerged,
            "input_shape": task.input_shape,
            "classes": task.facts.classes,
            "config": config.to_tree(),
            "layers": [dataclasses.asdict(layer) for layer in layers],
            "published": [row.model_dump(exclude_none=True) for row in published],
        }
        print(json.dumps(description, indent=2))
        return

    terminal = Terminal()
    terminal.say(f"{baseline.title if baseline else model}: {config.model.summary()}", "bold")
    terminal.say(f"On {task.label}: {task.input_shape} inputs, {task.facts.classes} classes\n")
    rows = [
        (x.name, x.kind, "×".join(map(str, x.output_shape)), f"{x.params:,}", f"{x.flops:,}")
        for x in layers
    ]
    headers = ("layer", "kind", "output", "params", "flops")
    terminal.print(make_table(headers, rows, text=headers[:2]))
    totals = {
        **{key: percent(value) for key, value in accuracies.items()},
        **(
            {"started_from": bundle.started_from}
            if stored and bundle and bundle.started_from
            else {}
        ),
        **({"backbone": backbone_in_words(backbone)} if backbone else {}),
        "params": f"{costs.params:,}",
        "flops": f"{costs.flops:,}",
        "log2_degree": compact(costs.log2_degree) or "none: not a polynomial",
        "he_compatible": "yes" if obstacle is None else f"no: {obstacle}",
    }
    if costs.he_depth is not None:
        too_deep = f"no: too deep, since SEAL has {MAX_DEPTH} levels. he_seconds is extrapolated."
        try:
            require_swaps_suffice(config.model, task.input_shape, task.facts.classes)
        except UnencryptableError as error:
            too_deep = f"no: {error}"
        totals |= {
            "he_depth": f"{costs.he_depth} ({unmerged} without merging)",
            "he_seconds": f"{compact(costs.he_seconds)}, estimated for {operation_costs().machine}",
            "he_runnable": "yes" if costs.he_runnable else too_deep,
        }
    terminal.say()
    for key, value in totals.items():
        terminal.say(f"{key:<14} {value}")
    train = config.train.model_dump(mode="json")
    terminal.say(f"\nTraining, by the {config.train.recipe} recipe and any keys of your own:")
    for key in ("epochs", "batch_size", *RECIPE_KEYS):
        terminal.say(f"  {key:<16} {_as_written(train[key])}")
    if baseline is not None:
        terminal.say(f"\n{_LAYOUTS[baseline.layout]}")
    for row in published:
        terminal.say(f"In {row.origin}: {_figures(row)}")


def _as_written(value: Any) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else str(value).lower()


def _figures(row: Published) -> str:
    parts = (
        row.accuracy and f"test accuracy {percent(row.accuracy, row.spread)}",
        row.params and f"{compact(row.params)} params",
        row.flops and f"{compact(row.flops)} flops",
    )
    return ", ".join(str(part) for part in parts if part)
