"""Times the report of a large search. Its trials are made up, since only the time is measured."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.pretend import pretend_search
from search.report.data import ReportData
from search.report.writer import write_report
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.stored import read_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--space", default="spaces/rpoly.yaml")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--out", type=Path, default=Path("runs/pretend"), help="kept for reuse")
    flags = parser.parse_args()
    if not (folder := RunFolder.at(flags.out)).holds_a_search:
        pretend_search(Space.load(flags.space), folder, flags.trials)
    started = time.perf_counter()
    run = read_run(folder)
    read = time.perf_counter()
    write_report(ReportData(run.document.tree, run.classes, run.records), folder)
    written = time.perf_counter()
    command = [str(Path(sys.executable).with_name("polynas")), "report", str(folder.path)]
    subprocess.run(command, check=True, capture_output=True)
    seconds = {
        "reading": read - started,
        "building": written - read,
        "whole_command": time.perf_counter() - written,
    }
    figures = {"trials": len(run.records), "mib": folder.report.stat().st_size / 2**20, **seconds}
    print(json.dumps({key: round(value, 1) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
