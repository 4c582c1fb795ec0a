"""`polynas init`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument

import polynas
from polynas.files import make_folder, write_text
from polynas.output.terminal import Terminal
from polynas.output.text import command, counted
from polynas.shipped import SHIPPED

_MOUNTS_OF_THE_SOURCE = re.compile(r"(?<=  # polynas itself\n)(  ~/.*\n)+")


def main(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="Where spaces/ and cluster/ go.")
    ] = Path(),
) -> None:
    """Copy the shipped spaces and cluster configs out for editing."""
    make_folder(folder)
    shipped = [
        file for name in ("spaces", "cluster") for file in sorted((SHIPPED / name).iterdir())
    ]
    shipped.append(SHIPPED / "constraints.txt")  # for cluster/setup.sh
    copies = {file: folder / file.relative_to(SHIPPED) for file in shipped}
    new = {file: copy for file, copy in copies.items() if not copy.exists()}
    for file, copy in new.items():
        write_text(copy, _for_a_wheel(file.read_text("utf-8")))
    terminal = Terminal()
    if new:
        copied = counted(len(new), "file")
        terminal.say(f"Copied {copied} into {folder}: spaces/, cluster/ and constraints.txt.")
    if kept := len(copies) - len(new):
        terminal.say(f"Left as they were: {counted(kept, 'file')} already there.")
    quickstart = folder / "spaces" / "quickstart.yaml"
    terminal.say(f"Next: {command('polynas', 'run', '--space', quickstart)}")


def _for_a_wheel(text: str) -> str:
    """A cluster's config sends polynas's source to the nodes, and the new folder has none."""
    wheel = f"polynas-{polynas.__version__}-py3-none-any.whl"
    return _MOUNTS_OF_THE_SOURCE.sub(f"  ~/polynas/{wheel}: {wheel}\n", text)
