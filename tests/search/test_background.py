"""An interrupted program ends well while its report is still being drawn."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

DRAWING = """
import io, sys, threading, time
from pathlib import Path
from polynas_cli import app, main
from search.report import writer
from matplotlib import font_manager, ft2font

begun = threading.Event()

class SlowFile(io.FileIO):
    until = 0

    def read(self, size):
        while time.monotonic() < self.until:
            begun.set()
            time.sleep(0.001)
        return super().read(size)

def draw(data, folder):
    font = ft2font.FT2Font(file := SlowFile(font_manager.findfont("DejaVu Sans")))
    file.until = time.monotonic() + float(sys.argv[-1])
    font.set_text("front")  # C++, which calls Python to read
    Path("drawn").touch()

writer.write_report, writer._SECONDS_BETWEEN_WRITES = draw, 0.01
writer._SECONDS_TO_FINISH_WHEN_INTERRUPTED = 0

@app.command()
def interrupted(seconds: float):
    reporter = writer.Reporter(None, lambda files: None)
    reporter.show("trials")
    with reporter.until_ended():
        begun.wait()
        print("last words", end="")
        raise KeyboardInterrupt
"""


def ending(program, *words):
    command = [sys.executable, "-c", DRAWING + program, *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    return done.returncode, done.stdout, done.stderr.strip()


def test_the_command_line_ends_at_once():
    assert ending("main()", "interrupted", "3600") == (130, "last words", "")


def test_a_program_of_the_users_waits_and_keeps_its_own_exit_code():
    program = "try: interrupted(0)\nexcept KeyboardInterrupt: sys.exit(7)"
    assert ending(program, "3") == (7, "last words", "")
    assert Path("drawn").exists()
