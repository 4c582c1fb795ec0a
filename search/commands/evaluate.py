"""`polynas evaluate`."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from polynas.api import open_bundle, task_for
from polynas.bundle import Bundle
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from polynas.errors import InputError
from polynas.files import make_folder, write_text
from polynas.inference import Evaluation, evaluate
from search.commands import Split
from search.output.loading import decode_showing_progress
from search.output.spreadsheet import as_csv, csv_line
from search.output.terminal import Terminal, make_table, progress_bar
from search.output.text import counted, percent, short_path
from workers.hardware import training_device

_EXTREMES = 5  # best and worst classes, as in the paper's Table 14
_MOST_CLASSES_SHOWN = 20
_LARGEST_MATRIX_SHOWN = 12
_COLUMNS = ("class", "samples", "accuracy", "mistaken_for")


def evaluate_bundle(
    folder: Path,
    data: str | None,
    split: Split | None,
    out: Path | None,
    *,
    as_json: bool,
    trust_builder: bool,
) -> None:
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    task, terminal = task_for(bundle, data), Terminal(sys.stderr if as_json else None)
    if out is not None:
        make_folder(out)
    dataset = decode_showing_progress(task, terminal)
    split = split or _unseen_split(bundle, dataset, is_its_own=task.data == bundle.config.data)
    if not len(rows := _rows_of(dataset, split)):
        raise InputError(f"{task.label} has too few samples for a {split} split. Choose a --split.")
    with progress_bar(terminal, "Evaluating", logs=False) as show:
        found = evaluate(bundle, network.to(training_device()), dataset, rows, show)
    if as_json:
        print(json.dumps(_as_tree(found, split), indent=2))
    else:
        which = f"all {len(rows):,}" if split == "all" else f"the {len(rows):,} {split}"
        terminal.say(
            f"Accuracy {percent(found.accuracy)} on {which} samples of {task.label}", "bold"
        )
        _show(found, terminal, has_files=out is not None)
    if out is not None:
        _write(found, out)
        terminal.say(f"\n{short_path(out)} has classes.csv, confusion.csv and confusion.png.")


def _unseen_split(bundle: Bundle, dataset: Dataset, *, is_its_own: bool) -> Split:
    has_learned_from_it = is_its_own or dataset.decoded.digest == bundle.data_digest
    return "test" if has_learned_from_it or len(dataset.decoded.splits) > 1 else "all"


def _rows_of(dataset: Dataset, split: Split) -> Indices:
    if split == "all":
        return np.arange(len(dataset.decoded.labels))
    if split == "test" and "test" in dataset.decoded.splits:
        return dataset.decoded.splits["test"]  # however small its training folder is
    return dataset.splits._asdict()[split]  # type: ignore[no-any-return]


def _class_rows(found: Evaluation) -> list[dict[str, Any]]:
    figures = (
        (found.classes[x], int(found.samples[x]), found.accuracy_of(x), found.usual_mistake(x))
        for x in found.best_first()
    )
    return [dict(zip(_COLUMNS, each, strict=True)) for each in figures]


def _as_tree(found: Evaluation, split: Split) -> dict[str, Any]:
    return {
        "split": split,
        "samples": int(found.samples.sum()),
        "accuracy": found.accuracy,
        "overflows": found.overflows,
        "per_class": _class_rows(found),
        "class_names": list(found.classes),
        "confusion": found.confusion.tolist(),
    }


def _show(found: Evaluation, terminal: Terminal, *, has_files: bool) -> None:
    if found.overflows:
        terminal.warn(f"The logits of {counted(found.overflows, 'sample')} overflowed: all wrong.")
    rows = [
        (x["class"], f"{x['samples']:,}", percent(x["accuracy"]), x["mistaken_for"] or "")
        for x in _class_rows(found)
    ]
    tables = {"Classes, from best to worst": rows}
    if len(rows) > _MOST_CLASSES_SHOWN:
        tables = {"Best classes": rows[:_EXTREMES], "Worst classes": rows[-_EXTREMES:]}
    for title, shown in tables.items():
        terminal.say(f"\n{title}", "bold")
        terminal.print(make_table(_COLUMNS, shown, text=("class", "mistaken_for")))
    if len(found.classes) <= _LARGEST_MATRIX_SHOWN:
        terminal.say("\nConfusion: a row for each true class, a column for each answer", "bold")
        numbers = [f"#{label}" for label in range(len(found.classes))]
        lines = zip(numbers, found.classes, found.confusion, strict=True)
        matrix = [(f"{n} {name}", *(str(x or "·") for x in row)) for n, name, row in lines]
        terminal.print(make_table(("", *numbers), matrix, text=("",)))
    elif not has_files:
        terminal.say("\n--out DIR writes every class and the confusion matrix.")


def _write(found: Evaluation, out: Path) -> None:
    from search.output.pictures import confusion_figure, save

    write_text(out / "classes.csv", as_csv(_COLUMNS, _class_rows(found)))
    rows = ([name, *row] for name, row in zip(found.classes, found.confusion, strict=True))
    lines = map(csv_line, [["true class", *found.classes], *rows])
    write_text(out / "confusion.csv", "".join(lines))
    save(confusion_figure(found), out / "confusion.png")
