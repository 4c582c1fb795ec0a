"""`polynas init`."""

from pathlib import Path

from polynas.files import make_folder, write_bytes
from polynas.shipped import SHIPPED
from search.output.terminal import Terminal
from search.output.text import command, counted


def copy_shipped_files(folder: Path) -> None:
    make_folder(folder)
    shipped = [
        file for name in ("spaces", "cluster") for file in sorted((SHIPPED / name).iterdir())
    ]
    shipped.append(SHIPPED / "constraints.txt")  # for cluster/setup.sh
    copies = {file: folder / file.relative_to(SHIPPED) for file in shipped}
    new = {file: copy for file, copy in copies.items() if not copy.exists()}
    for file, copy in new.items():
        write_bytes(copy, file.read_bytes())
    terminal = Terminal()
    terminal.say(
        f"Copied {counted(len(new), 'file')} into {folder}: spaces/, cluster/ and constraints.txt."
    )
    if kept := len(copies) - len(new):
        terminal.say(f"Left as they were: {counted(kept, 'file')} already there.")
    quickstart = folder / "spaces" / "quickstart.yaml"
    terminal.say(f"Next: {command('polynas', 'run', '--space', quickstart)}")
