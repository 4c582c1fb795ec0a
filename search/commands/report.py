"""`polynas report`."""

from pathlib import Path

from search.output.terminal import Terminal
from search.output.text import short_path
from search.report.data import ReportData
from search.report.summary import summarise
from search.report.writer import write_report
from search.study.folder import RunFolder
from search.study.stored import read_run


def rebuild_report(run: Path, study_db: str | None) -> None:
    folder, terminal = RunFolder.at(run), Terminal()
    stored = read_run(folder, study_db)
    data = ReportData(
        stored.document.tree, stored.classes, stored.records, stored.finals, stored.split_sizes
    )
    write_report(data, folder)
    terminal.say(" ".join(summarise(data)[0]), "bold")
    terminal.say(f"Wrote {short_path(folder.report)}, and front.png, front.pdf and front.tex.")
