"""`polynas compare`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polynas.errors import InputError
from polynas.files import make_folder, write_text
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import short_path
from search.report.comparison import Comparison
from search.study.folder import RunFolder
from search.study.stored import read_run

_OUR_MARK = b'content="polynas compare"'


def main(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="Two run folders or more.")],
    out: Annotated[Path, Option(metavar="HTML", help="The page to write.")] = Path("compare.html"),
) -> None:
    """Show searches' fronts together, their progress, and what differs in their spaces."""
    folders, terminal = list(dict.fromkeys(map(RunFolder.at, runs))), Terminal()
    if len(folders) < 2:
        raise InputError("give at least two different run folders.")
    if out.exists() and not (out.is_file() and _OUR_MARK in out.read_bytes()[:1000]):
        raise InputError(f"{out} exists, and is not an earlier comparison. Choose another --out.")
    above = os.path.commonpath([each.path.parent for each in folders])
    found = Comparison.of({str(each.path.relative_to(above)): read_run(each) for each in folders})
    make_folder(out.parent)
    write_text(out, found.page())
    headline, *sizes = found.verdict()
    terminal.say(headline, "bold")
    terminal.say("\n".join([*sizes, ""]))
    terminal.print(make_table(found.headers, found.rows(), text=("search",)))
    if differences := found.differences():
        terminal.say("\nWhat differs in their spaces", "bold")
        terminal.print(make_table(headers := ("key", *found.runs), differences, text=headers))
    terminal.say()
    for line in found.cautions():
        terminal.warn(line)
    terminal.say(f"{short_path(out)} has their fronts, and hypervolume against time.")
