import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from polynas.models.imported import imported, look_for_users_code_in
from tests.helpers import write
from workers.users_code import UsersCode

WORKER = """
import pickle, sys
pickle.load(sys.stdin.buffer).install()
import carried.block
print(carried.block.answer(), carried.__file__)
"""


@pytest.fixture
def carried():
    folder = Path("project").resolve()
    write(folder / "carried/__init__.py", "")
    write(folder / "carried/block.py", "from carried_helper import answer")
    write(folder / "carried_helper.py", "def answer(): return 'first'")
    write(folder / "secrets_beside.py", "KEY = 1")
    look_for_users_code_in([folder])
    imported("carried.block:answer", "class", ())
    yield UsersCode.in_folders([Path.cwd()]).gather(["carried.block:answer"])
    for name in ("carried", "carried.block", "carried_helper"):
        del sys.modules[name]


def on_a_worker(code):
    done = subprocess.run(
        [sys.executable, "-c", WORKER], input=pickle.dumps(code), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    answer, file = done.stdout.decode().split()
    return answer, Path(file).is_relative_to(Path.cwd())


def test_only_what_was_imported_travels(carried):
    paths = {path for sources in carried.folders.values() for path in sources}
    assert paths == {"carried/__init__.py", "carried/block.py", "carried_helper.py"}


def test_a_worker_runs_the_drivers_source_whatever_it_has_there(carried):
    assert on_a_worker(carried) == ("first", True)
    write("project/carried_helper.py", "def answer(): return 'edited since'")
    assert on_a_worker(carried.gather([])) == ("first", False)
    shutil.rmtree("project")
    assert on_a_worker(carried) == ("first", False)
