"""`polynas predict`."""

import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from torch import Tensor, nn
from typer import Option

from polynas.api import open_bundle
from polynas.bundle import Bundle
from polynas.errors import InputError
from polynas.inference import BATCH_SIZE, logits_of
from polynas.refusal import reason_to_refuse
from polynas_cli.inputs import Inputs
from polynas_cli.options import AsJson, BundleFolder, Files, TrustBuilder
from search.output.spreadsheet import as_csv
from search.output.terminal import Terminal, make_table, progress_bar
from search.output.text import percent


def main(
    folder: BundleFolder,
    files: Files,
    top: Annotated[int, Option(min=1, help="Classes to show for each file.")] = 1,
    csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files."""
    if csv and as_json:
        raise InputError("give either --csv or --json, not both.")
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    inputs, top = Inputs(files, bundle.preprocessing), min(top, len(bundle.classes))
    places = ["", *(f"_{place}" for place in range(2, top + 1))]
    columns = ["file", *(name + place for place in places for name in ("class", "probability"))]
    columns.append("reason")
    rows: list[dict[str, Any]] = []
    with progress_bar(Terminal(sys.stderr), "Predicting", logs=False) as show:
        for file, logits in _logits(bundle, network, inputs):
            reason = reason_to_refuse(logits, bundle.logit_limit)
            ranking = () if reason else _ranking(logits, top, bundle.classes)
            rows.append(dict(itertools.zip_longest(columns, [file, *ranking])) | {"reason": reason})
            show(len(rows) / len(inputs.files))
    if as_json:
        print(json.dumps(rows, indent=2))
    elif csv:
        print(as_csv(columns, rows), end="")
    elif rows:
        _show_table(columns, rows)
    inputs.require_all_read()


def _logits(bundle: Bundle, network: nn.Module, inputs: Inputs) -> Iterator[tuple[str, Tensor]]:
    readable = iter(inputs)
    while batch := list(itertools.islice(readable, BATCH_SIZE)):
        images = [bundle.preprocessing.normalised(pixels) for _, pixels in batch]
        yield from zip((file for file, _ in batch), logits_of(network, images), strict=True)


def _ranking(logits: Tensor, top: int, classes: Sequence[str]) -> Iterator[str | float]:
    """A class, its probability, the next class, and so on."""
    for probability, label in zip(*logits.softmax(dim=0).topk(top), strict=True):
        yield from (classes[label], round(float(probability), 6))


def _show_table(columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    def cell(column: str, value: Any) -> str:
        if column.startswith("probability"):
            return percent(value)
        return "(none)" if value is None and column == "class" else str(value or "")

    if not any(row["reason"] for row in rows):
        columns = columns[:-1]
    cells = [[cell(name, row[name]) for name in columns] for row in rows]
    text = [each for each in columns if not each.startswith("probability")]
    terminal = Terminal()
    terminal.print(make_table(columns, cells, text))
    tally = Counter(cell("class", row["class"]) for row in rows)
    if len(tally) < len(rows):
        terminal.say("\nIn all: " + ", ".join(f"{n:,} × {name}" for name, n in tally.most_common()))
