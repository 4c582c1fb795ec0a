"""`polynas report`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from polynas.output.terminal import Terminal
from polynas.output.text import short_path
from polynas_cli.options import RunPath, StudyDb
from search.report.data import ReportData
from search.report.writer import write_report
from search.study.folder import RunFolder
from search.study.stored import read_run
from search.views.outcome import show_answer, show_verdicts


def main(
    run: RunPath,
    study_db: StudyDb = None,
    published: Annotated[bool, Option(help="Whether to draw the papers' own figures.")] = True,
) -> None:
    """Rebuild a search's report.html, its pictures and its tables."""
    folder, terminal = RunFolder.at(run), Terminal()
    data = replace(ReportData.of(read_run(folder, study_db)), shows_published=published)
    write_report(data, folder)
    show_answer(terminal, data)
    show_verdicts(terminal, data)
    terminal.say(
        f"Wrote {short_path(folder.report)}, and the front, summary and effects beside it."
    )
