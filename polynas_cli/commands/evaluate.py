"""`polynas evaluate`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from polynas.api import open_bundle, task_for
from polynas.bundle import Bundle
from polynas.data.cautions import leaks
from polynas.data.copies import not_among, outside_groups
from polynas.data.dataset import Dataset
from polynas.data.questions import setting
from polynas.data.source import Indices
from polynas.errors import InputError
from polynas.files import atomically, make_folder, write_text
from polynas.inference import Evaluation, evaluate
from polynas.metrics import QUALITIES, Guess
from polynas.output.spreadsheet import as_csv, csv_line
from polynas.output.terminal import Terminal, make_table, progress_bar
from polynas.output.text import counted, percent, short_path
from polynas.seen import Learned
from polynas_cli.options import AsJson, Assignments, BundleFolder, Split, TrustBuilder
from search.output.loading import decode_showing_progress
from workers.hardware import training_device

_EXTREMES = 5  # best and worst classes, as in the paper's Table 14
_MOST_CLASSES_SHOWN = 20
_LARGEST_MATRIX_SHOWN = 12
_COLUMNS = ("class", "samples", "accuracy", "mistaken_for", "precision", "f1", "auc")


def main(
    folder: BundleFolder,
    data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Default: the data that it was trained on.")
    ] = None,
    split: Annotated[
        Split | None,
        Option(case_sensitive=False, help="Default: test, or all of new data that has no splits."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For tables and a picture of the confusion matrix.")
    ] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Show accuracy, F1 and AUC with intervals, and which classes are confused."""
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    task, terminal = (
        task_for(bundle, data, assignments or ()),
        Terminal(sys.stderr if as_json else None),
    )
    if out is not None:
        _require_ours(out)
        make_folder(out)
    dataset = decode_showing_progress(task, terminal)
    learned = Learned.of(bundle)
    is_new = not learned.is_of(dataset)
    chosen, split = (
        split,
        split or ("all" if is_new and len(dataset.decoded.splits) == 1 else "test"),
    )
    if seen := learned.why_seen(dataset, split):
        if chosen is None:
            raise InputError(f"{seen} Give unseen samples with --data, or insist with --split.")
        terminal.warn(seen)
    if not len(rows := _rows_of(dataset, split)):
        raise InputError(f"{task.label} has too few samples for a {split} split. Choose a --split.")
    if split != "train" and is_new and not dataset.scores_copies:
        rows = _unlearned(bundle, dataset, rows, terminal)
    for line in (*dataset.manifest.remarks, *(leaks(dataset) if split != "all" else ())):
        terminal.warn(line)
    with progress_bar(terminal, "Evaluating", logs=False) as show:
        found = evaluate(bundle, network.to(training_device()), dataset, rows, show)
    if as_json:
        _print_json(found, split)
    else:
        accuracy = QUALITIES["accuracy"].of(found.answers)
        which = f"all {len(rows):,}" if split == "all" else f"the {len(rows):,} {split}"
        terminal.say(
            f"Accuracy {percent(accuracy)} on {which} samples of {task.label}",
            "bold",
        )
        _show(found, terminal, has_files=out is not None)
    if out is not None:
        _write(found, out)
        terminal.say(f"\n{short_path(out)} has classes.csv, confusion.csv and confusion.png.")


def _require_ours(out: Path) -> None:
    """Data sets often come with a classes.csv of their own."""
    for name, start in (("classes.csv", ",".join(_COLUMNS[:4])), ("confusion.csv", "true class")):
        if (out / name).is_file() and not (out / name).read_bytes().startswith(start.encode()):
            raise InputError(f"{out / name} is not from an evaluation. Choose another --out.")


def _rows_of(dataset: Dataset, split: Split) -> Indices:
    if split == "all":
        rows = np.arange(len(dataset.decoded.labels))
    elif split == "test" and "test" in dataset.given:
        rows = dataset.given["test"]  # however small its training folder is
    else:
        rows = dataset.splits._asdict()[split]
    return rows if dataset.scores_copies else dataset.rows.distinct(rows)


def _unlearned(bundle: Bundle, dataset: Dataset, rows: Indices, terminal: Terminal) -> Indices:
    """A bundle holds no trace of its training samples, so this needs them where they were."""
    if (place := bundle.config.data.path) is None:
        return rows
    try:
        own = decode_showing_progress(task_for(bundle, None), terminal)
    except InputError:
        terminal.warn(f"{place} cannot be read, so copies of its training files are not found.")
        return rows
    is_same = own.decoded.digest == bundle.data_digest
    held_out = own.splits.test if is_same else own.given.get("test", own.given.get("val", rows[:0]))
    everything = np.arange(len(own.decoded.labels))
    seen = own.rows.unseen(everything, held_out)
    if not len(kept := not_among(dataset.decoded, rows, own.decoded, seen)):
        raise InputError(
            f"every sample is a copy of one in {place} that this model learned from. "
            "To score them even so, --set data.score_copies=true."
        )
    if copies := len(rows) - len(kept):
        terminal.warn(
            f"Left out, as copies of what this model learned from: {counted(copies, 'sample')}."
        )
    column = dataset.task.data.grouping
    without = setting("group_column" if dataset.task.data.group_column else "group_pattern", "none")
    if not len(rows := outside_groups(dataset, kept, own, seen)):
        raise InputError(
            f"this model learned from every '{column}' here. If the names only coincide, {without}."
        )
    if shared := len(kept) - len(rows):
        terminal.warn(
            f"Left out {counted(shared, 'sample')} of a '{column}' that this model learned from. "
            f"If the names only coincide, {without}."
        )
    return rows


def _class_rows(found: Evaluation) -> list[dict[str, Any]]:
    figures = (
        (
            found.classes[x],
            int(found.answers.samples[x]),
            found.accuracy_of(x),
            found.usual_mistake(x),
            found.precision_of(x),
            found.f1_of(x),
            found.answers.aucs.get(x),
        )
        for x in found.best_first()
    )
    return [dict(zip(_COLUMNS, each, strict=True)) for each in figures]


def _guess(found: Evaluation, quality: str) -> Guess:
    return Guess.on(found.answers.samples.tolist(), quality)


def _confusion_lines(found: Evaluation) -> Iterator[str]:
    """A line at a time, since thousands of classes make millions of cells, nearly all zero."""
    for row in found.confusion_rows():
        cells = ["0"] * len(row)
        for label in np.flatnonzero(row).tolist():
            cells[label] = str(row[label])
        yield ",".join(cells)


def _print_json(found: Evaluation, split: Split) -> None:
    tree = {
        "split": split,
        "samples": len(found.answers.truth),
        **{name: each.of(found.answers) for name, each in QUALITIES.items()},
        "intervals": {name: found.interval(name) for name in QUALITIES},
        "guessing": {name: _guess(found, name).score for name in QUALITIES},
        "overflows": found.unanswered,
        "per_class": _class_rows(found),
        "class_names": list(found.classes),
    }
    print(json.dumps(tree, indent=2).removesuffix("\n}"), end=',\n  "confusion": [')
    for number, counts in enumerate(_confusion_lines(found)):
        print(f"{',' if number else ''}\n    [{counts}]", end="")
    print("\n  ]\n}")


def _show(found: Evaluation, terminal: Terminal, *, has_files: bool) -> None:
    if found.unanswered:
        how_many = counted(found.unanswered, "sample")
        terminal.warn(f"Unlike the training data, so with no class, and counted wrong: {how_many}.")
    figures = [
        (
            each.label,
            percent(each.of(found.answers)),
            " to ".join(map(percent, ends)),
            percent(_guess(found, name).score),
        )
        for name, each in QUALITIES.items()
        if (ends := found.interval(name)) is not None
    ]
    terminal.print(
        make_table(("", "score", "95% interval", "always the largest class"), figures, ("",))
    )
    if not any(
        _guess(found, x).is_beaten_by(QUALITIES[x].of(found.answers) or 0)
        for x in ("accuracy", "balanced_accuracy")
    ):
        terminal.warn("This is no better than always guessing the largest class.")
    rows = [
        (
            x["class"],
            f"{x['samples']:,}",
            percent(x["accuracy"]),
            x["mistaken_for"] or "",
            *(percent(x[name]) for name in _COLUMNS[4:]),
        )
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
        lines = zip(numbers, found.classes, found.confusion_rows(), strict=True)
        matrix = [(f"{n} {name}", *(str(x or "·") for x in row)) for n, name, row in lines]
        terminal.print(make_table(("", *numbers), matrix, text=("",)))
    elif not has_files:
        terminal.say("\n--out DIR writes every class and the confusion matrix.")


def _write(found: Evaluation, out: Path) -> None:
    from search.output.pictures import confusion_figure, save

    write_text(out / "classes.csv", as_csv(_COLUMNS, _class_rows(found)))
    with (
        atomically(out / "confusion.csv") as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(csv_line(["true class", *found.classes]))
        for name, counts in zip(found.classes, _confusion_lines(found), strict=True):
            file.write(csv_line([name, 0]).removesuffix("0\r\n") + counts + "\r\n")
    save(confusion_figure(found), out / "confusion.png")
