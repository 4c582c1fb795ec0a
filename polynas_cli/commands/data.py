"""`polynas data`."""

import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from polynas.config.document import Document
from polynas.config.resolve import apply_flags, requested_data
from polynas.config.values import require_known_keys
from polynas.data.audio import read_mono
from polynas.data.cautions import cautions
from polynas.data.dataset import Dataset
from polynas.data.decoding import of_each_readable
from polynas.data.identification import identify
from polynas.data.images import width_and_height
from polynas.data.splits import first_of_each_class
from polynas.errors import ConfigError, InputError
from polynas.files import make_folder
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import percent, short_path
from polynas_cli.options import AsJson, Assignments
from search.output.loading import decode_showing_progress
from search.output.manifest import write_blank_manifest, write_manifest

_FILES_MEASURED = 200
_CLASSES_SHOWN, _SAMPLES_SHOWN = 30, 10


def main(
    place: Annotated[str, Argument(metavar="NAME|PATH", help="A folder, table, .npz or name.")],
    assignments: Assignments = None,
    out: Annotated[Path | None, Option(metavar="PNG", help="For a contact sheet.")] = None,
    manifest: Annotated[
        Path | None, Option(metavar="CSV", help="For each sample's file, label, split and group.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what polynas reads there: classes, splits, what is left out, and warnings."""
    if manifest is not None and manifest.suffix.lower() != ".csv":
        raise InputError(f"--manifest takes a name such as {manifest.stem or 'manifest'}.csv.")
    if manifest is not None and manifest.exists():
        raise InputError(f"{manifest} already exists. Remove it, or choose another --manifest.")
    if out is not None and out.suffix.lower() not in (".png", ".pdf", ".jpg"):
        raise InputError(f"--out takes a picture's name, such as {out.stem or 'sheet'}.png.")
    document, terminal = Document({}, "polynas data"), Terminal(sys.stderr if as_json else None)
    apply_flags(document, place, assignments or ())
    with document.locating():
        require_known_keys(document.tree, ("data",))
        data = requested_data(document.tree)
    try:
        task = identify(data)
    except ConfigError as error:
        problem = error.problem if error.path[-1] == "path" else str(error)
        if (
            manifest
            and data.path
            and data.path.is_dir()
            and write_blank_manifest(data.path, manifest)
        ):
            problem += f"\nOr label the files that {manifest} now lists, and give that as --data."
        raise InputError(problem) from None
    dataset = decode_showing_progress(task, terminal, with_features=False)
    if out is not None and task.facts.medium == "vector":
        raise InputError("--out draws pictures, and these are vectors.")
    found = _summary(dataset)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        _show(found, dataset, terminal)
    if manifest is not None:
        write_manifest(dataset, manifest)
        terminal.say(f"{short_path(manifest)} lists every sample. Edited or not, it can be --data.")
    if out is not None:
        _draw(dataset, out)
        terminal.say(f"{short_path(out)} shows what a network with this input will see.")
    elif not as_json and task.facts.medium != "vector":
        terminal.say("--out sheet.png draws what the network will see.")


def _summary(dataset: Dataset) -> dict[str, Any]:
    splits = dataset.splits._asdict()
    counts = {split: dataset.counts(rows).tolist() for split, rows in splits.items()}
    return {
        "name": dataset.task.data.name,
        "layout": dataset.manifest.layout,
        "classes": list(dataset.classes),
        "samples": {split: len(rows) for split, rows in splits.items()},
        "given_splits": list(dataset.decoded.splits),
        "per_class": {
            name: {split: counts[split][label] for split in splits}
            for label, name in enumerate(dataset.classes)
        },
        "sizes": _sizes(dataset),
        "input_shape": list(dataset.task.input_shape),
        "preprocessing": dataset.preprocessing.to_tree(),
        "guessing_accuracy": dataset.guess(dataset.validated, "accuracy").score,
        "warnings": cautions(dataset),
    }


def _sizes(dataset: Dataset) -> dict[str, list[float]]:
    """The least, median and greatest of each measure, in a sample of the files."""
    examples = dataset.manifest.examples(_FILES_MEASURED)
    measured: Sequence[tuple[float, float]]
    if dataset.manifest.medium == "audio":
        names = "seconds", "sample rate"
        measured = of_each_readable(lambda file: _length_and_rate(*read_mono(file)), examples)
    else:
        names, measured = ("width", "height"), of_each_readable(width_and_height, examples)
    columns = zip(names, zip(*measured, strict=True), strict=False)
    return {name: [min(x), statistics.median_low(x), max(x)] for name, x in columns}


def _length_and_rate(wave: np.ndarray, rate: int) -> tuple[float, float]:
    return round(len(wave) / rate, 3), rate


def _show(found: dict[str, Any], dataset: Dataset, terminal: Terminal) -> None:
    known_as = f" ({found['name']})" if found["name"] and dataset.task.data.path else ""
    terminal.say(f"{dataset.task.label}{known_as}: {len(found['classes']):,} classes", "bold")
    terminal.say(f"Layout: {found['layout']}")
    for name, (least, median, most) in found["sizes"].items():
        spread = "" if least == most else f"from {least:g} to {most:g}, with a median of "
        terminal.say(f"{name.capitalize()}: {spread}{median:g}")
    seen = f"Input: {dataset.task.input_shape}"
    if dataset.manifest.medium == "audio":
        seen += f", spectrograms up to {dataset.preprocessing.sample_rate / 2000:g} kHz"
    if value_range := dataset.preprocessing.value_range:
        seen += f", with {value_range[0]:g} as black and {value_range[1]:g} as white"
    terminal.say(f"{seen}\n")
    rows = [[name, *(f"{n:,}" for n in each.values())] for name, each in found["per_class"].items()]
    if len(rows) > _CLASSES_SHOWN:
        rows[_CLASSES_SHOWN:] = [[f"and {len(rows) - _CLASSES_SHOWN:,} more", "", "", ""]]
    rows.append(["in all", *(f"{count:,}" for count in found["samples"].values())])
    terminal.print(make_table(("class", *found["samples"]), rows, text=("class",)))
    guess = percent(found["guessing_accuracy"])
    terminal.say(f"\nAlways guessing the largest class gives val_accuracy {guess}.")
    for line in found["warnings"]:
        terminal.warn(line)


def _draw(dataset: Dataset, out: Path) -> None:
    from search.output.pictures import contact_sheet, save

    labels = dataset.decoded.labels
    rows = first_of_each_class(dataset.splits.train, labels, _SAMPLES_SHOWN)
    samples = [
        (
            name,
            list(
                map(
                    dataset.preprocessing.cropped, dataset.decoded.read(rows[labels[rows] == label])
                )
            ),
        )
        for label, name in enumerate(dataset.classes[:_CLASSES_SHOWN])
    ]
    make_folder(out.parent)
    save(contact_sheet(samples, dataset.manifest.medium), out)
