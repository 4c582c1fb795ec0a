"""No command harms what another wrote, or believes data that has changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from polynas.files import claimed, write_text
from search.study.folder import RunFolder
from search.study.stored import read_run
from search.tracking.client import DEFAULT_URI, connect
from tests.helpers import image_folder, write

RUN = ("run", "--space", "space.yaml", "--gpus", 0, "--out")


@pytest.fixture
def searched(cli, in_process):
    image_folder("photos", count=12)
    write(
        "space.yaml",
        f"""
        name: {"n" * 500}
        data: photos
        model: {{blocks: 1, widths: [{{min: 4, max: 9}}]}}
        train: {{epochs: 1}}
        search: {{trials: 1, sampler: grid}}
        """,
    )
    code, out, _ = cli(*RUN, "run")
    assert code == 0 and "MLflow is behind" not in out
    assert "no better than always guessing the largest class" in out


@pytest.mark.slow
def test_a_copy_is_a_search_of_its_own_and_a_moved_folder_is_not(cli, searched):
    def id_of(folder):
        return read_run(RunFolder.at(folder)).search_id

    first = id_of("run")
    shutil.copytree("run", "copy")
    Path("run").rename("moved")
    for folder in ("copy", "moved"):
        assert cli(*RUN, folder, "--trials", 2).code == 0
    assert id_of("moved") == first != id_of("copy")
    client = connect(DEFAULT_URI)
    ours = [x.experiment_id for x in client.search_experiments() if x.name != "Default"]
    assert [len(client.search_runs([each])) for each in ours] == [3, 3]
    Path("moved").rename("old")
    shutil.copytree("old", "moved")
    for folder in ("moved", "old"):
        assert cli(*RUN, folder, "--trials", 2).code == 0
    assert id_of("moved") == first != id_of("old")


@pytest.mark.slow
def test_a_search_never_starts_over_its_own_results(cli, searched):
    table, whole = Path("run/trials.csv").read_bytes(), Path("run/study.db").read_bytes()
    for damaged in (b"", whole[:4096] + bytes(4096) + whole[8192:]):
        Path("run/study.db").write_bytes(damaged)
        code, _, error = cli(*RUN, "run", "--trials", 2)
        assert code == 2 and "study.db is damaged" in error
        assert (Path("run/trials.csv").read_bytes(), Path("run/study.db").read_bytes()) == (
            table,
            damaged,
        )


@pytest.mark.slow
def test_data_may_move_but_not_change(cli, searched):
    Path("photos/dog").rename("photos/wolf")
    assert "its class names or groups differ" in cli(*RUN, "run").err
    Path("photos/wolf").rename("photos/dog")
    Path("photos").rename("elsewhere")
    final = ("finalize", "run", "--seeds", 1, "--epochs", 1)
    assert "Say where it is with --data" in cli(*final).err
    assert cli(*final, "--data", "elsewhere").code == 0


@pytest.mark.slow
def test_a_damaged_mlflow_gets_advice_that_works(cli, searched):
    Path("bad.db").write_bytes(b"not a database" * 99)
    assert "Move it away" in cli("ui", "--mlflow", "sqlite:///bad.db").err
    Path("other").mkdir()
    shutil.copy("bad.db", "other/mlflow.db")
    os.chdir("other")
    code, out, _ = cli("run", "--space", "../space.yaml", "--out", "../run")
    assert code == 0 and "Move it away" in out


def test_too_long_a_name_is_refused_at_once(cli):
    code, _, error = cli("check", "spaces/quickstart.yaml", "--set", f"name={'n' * 501}")
    assert code == 2 and "over 500 characters" in error


def test_two_commands_cannot_write_one_model(cli):
    Path("out").mkdir()
    with claimed(Path("out/model.safetensors")):
        code, _, error = cli("train", "polynas-tiny", "--data", "digits", "--out", "out")
    assert code == 2 and "another command is writing" in error
    assert list(Path("out").iterdir()) == []


def test_what_a_killed_command_left_is_removed_and_a_live_ones_is_not():
    script = """
import os, pathlib, polynas.files
with polynas.files.atomically(pathlib.Path("out/a")) as scratch:
    scratch.touch()
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        write_text(Path("out/b"), "")
        assert len(list(Path("out").iterdir())) == 2
        writer.kill()
    write_text(Path("out/b"), "")
    assert list(Path("out").iterdir()) == [Path("out/b")]
