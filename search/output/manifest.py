"""Writes a manifest for people to read and edit."""

from collections.abc import Iterable
from pathlib import Path

from polynas.data.dataset import Dataset
from polynas.data.manifest import COLUMNS
from polynas.data.packed import place_of
from polynas.data.tree import Tree
from polynas.files import make_folder, write_bytes
from polynas.output.spreadsheet import csv_line


def write_manifest(dataset: Dataset, out: Path) -> None:
    """With the splits that a search uses. A sample that no score counts keeps the one it had."""
    splits = {
        row: name for name, rows in dataset.assigned._asdict().items() for row in rows.tolist()
    }
    manifest, data = dataset.manifest, dataset.task.data
    _write(
        (
            (place_of(x.item, row, manifest, data), x.label, splits.get(row, x.split), x.group)
            for row, x in enumerate(manifest.samples())
        ),
        out,
    )


def write_blank_manifest(folder: Path, out: Path) -> bool:
    """For data that cannot be read as it is. Return whether it has any files."""
    if files := Tree(folder).media:
        _write(((file, "", "", "") for file in files), out)
    return bool(files)


def _write(rows: Iterable[tuple[str, str, str | None, str]], out: Path) -> None:
    def portable(file: str) -> str:  # so that the manifest can move with a folder that it is in
        return Path(file).relative_to(home).as_posix() if Path(file).is_relative_to(home) else file

    make_folder(home := out.resolve().parent)
    lines = (csv_line([portable(file), *rest]) for file, *rest in rows)
    # Without the mark, Excel would take it for an older encoding.
    write_bytes(out, "".join([csv_line(COLUMNS), *lines]).encode("utf-8-sig", "replace"))
