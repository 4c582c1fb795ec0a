"""Holds `polynas check --estimate` against the search itself. Other words go to both commands."""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_POLYNAS = str(Path(sys.executable).with_name("polynas"))


def _memory_of(driver: psutil.Process) -> int:
    """With its children, and shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for each in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space")
    parser.add_argument("--out", required=True, help="a new run folder")
    flags, words = parser.parse_known_args()
    started = time.monotonic()
    answer = subprocess.check_output(
        [_POLYNAS, "check", flags.space, "--estimate", "--json", *words]
    )
    expected, checked, peak = json.loads(answer), time.monotonic(), 0
    command = [_POLYNAS, "run", "--space", flags.space, "--out", flags.out, *words]
    driver = psutil.Popen(command, stdout=sys.stderr)
    while driver.poll() is None:
        peak = max(peak, _memory_of(driver))
        with suppress(psutil.TimeoutExpired):
            driver.wait(5)
    if driver.returncode:
        sys.exit("The search failed.")
    figures = {
        "seconds_to_estimate": round(checked - started),
        "seconds": [round(expected["seconds"]), round(time.monotonic() - checked)],
        "gib": [round(each / 2**30, 2) for each in (expected["peak_memory_bytes"], peak)],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
