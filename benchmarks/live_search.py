"""Watches a real search from outside, interrupts it, and says how well it used its workers.

Words after `--` go to `polynas run`.
"""

import argparse
import json
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from search.study.folder import RunFolder
from search.study.records import Record
from search.study.stored import read_run

_PARTS = 4


def _ended_trials(folder: RunFolder) -> int:
    lines = folder.table.read_text().splitlines()[1:] if folder.table.exists() else []
    return sum(line.split(",")[1] != "running" for line in lines)


def _worker_sizes(driver: psutil.Process) -> list[int]:
    """Resident MiB."""
    sizes = []
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            if "".join(child.cmdline()).startswith(("ray::Trial", "ray::ResourceTrainable")):
                sizes.append(child.memory_info().rss >> 20)
    return sizes


def _busy_share(records: Sequence[Record], workers: int) -> float:
    """From when every worker has begun until the last epoch that all are known to have reached."""
    spans = [[(x["time"] - x["seconds"], x["time"]) for x in each.history] for each in records]
    start = max(each[0][0] for each in spans[:workers])
    running = (each for each in records if each.status == "running")
    end = min(each.history[-1]["time"] if each.history else each.started for each in running)
    busy = sum(max(min(b, end) - max(a, start), 0) for each in spans for a, b in each)
    return busy / (workers * (end - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, required=True, help="to end before the interruption")
    parser.add_argument("--out", type=Path, required=True, help="a new run folder")
    parser.add_argument("words", nargs="+")
    flags = parser.parse_args()
    folder, began = RunFolder.at(flags.out), time.time()
    command = [sys.executable, "-m", "search.run", *flags.words, "--out", str(folder.path)]
    driver = psutil.Popen([*command, "--trials", "100000"], stdout=subprocess.DEVNULL)
    largest, workers = [0] * _PARTS, 0
    while (ended := _ended_trials(folder)) < flags.trials:
        if driver.poll() is not None:
            sys.exit("The search ended before it had that many trials.")
        sizes, part = _worker_sizes(driver), _PARTS * ended // flags.trials
        largest[part], workers = max([largest[part], *sizes]), max(workers, len(sizes))
        time.sleep(1)
    children, interrupted = driver.children(recursive=True), time.time()
    driver.send_signal(signal.SIGTERM)  # which it treats as it does Ctrl-C
    driver.wait()
    psutil.wait_procs(children)
    stopped, records = time.time(), read_run(folder).records
    first = min(
        each.history[0]["time"] - each.history[0]["seconds"] for each in records if each.history
    )
    figures = {
        "workers": workers,
        "seconds_a_trial": round(sum(each.seconds for each in records) / len(records), 1),
        "seconds_to_first_step": round(first - began, 1),
        "busy_share": round(_busy_share(records, workers), 3),
        "largest_worker_mib_by_quarter": largest,
        "seconds_to_stop": round(stopped - interrupted, 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
