import json
import os
from pathlib import Path

import pytest

from tests.helpers import image_folder, write
from workers import node_checks
from workers.hardware import driver_version
from workers.job import code_digest


def states(outcome):
    return {row["check"]: row["state"] for row in json.loads(outcome.out)}


@pytest.mark.slow
def test_a_sound_machine_passes_and_is_left_as_it_was(cli):
    image_folder("photos", count=10)
    outcome = cli("doctor", "--data", "photos", "--mlflow", "sqlite:///mlflow.db")
    assert outcome.code == 0, outcome
    for words in ("Node 127.0.0.1", "ok      versions: Python 3", "ok      data: ", "a step under"):
        assert words in outcome.out
    assert list(Path().iterdir()) == [Path("photos")]


@pytest.mark.slow
@pytest.mark.skipif(driver_version() is not None, reason="needs a machine without a GPU")
def test_every_fault_is_reported_with_its_cure_and_no_password(cli, monkeypatch):
    write("bin/nvidia-smi", "#!/bin/sh\necho 470.82.01\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    stores = ("--study-db", "mysql://me:hush@db/x", "--mlflow", "nowhere://me:hush@x")
    outcome = cli("doctor", "--json", *stores, "--artifacts", write("file", "") / "below")
    assert (outcome.code, outcome.err) == (1, "Error: 4 checks failed.\n")
    faults = {x["check"]: x["text"] for x in json.loads(outcome.out) if x["state"] == "fault"}
    assert faults.keys() == {"artifacts", "study", "MLflow", "GPUs"}
    assert "driver 470.82.01" in faults["GPUs"] and "pytorch.org" in faults["GPUs"]
    assert states(outcome)["training"] == "ok" and "hush" not in outcome.out


def test_a_node_with_other_versions_is_told_which():
    own = node_checks.versions()
    same_but_the_build = own | {"torch": own["torch"].partition("+")[0] + "+other"}
    assert node_checks.check_software(code_digest(), same_but_the_build)[0].state == "ok"
    [finding] = node_checks.check_software(code_digest(), own | {"numpy": "1.0"})
    assert finding.state == "fault"
    assert f"numpy {own['numpy']}, where the driver has 1.0" in finding.text
    assert node_checks.check_software("other code", own)[0].state == "fault"


def test_a_step_that_fails_is_a_finding_about_that_gpu():
    [finding] = node_checks.check_training(99)
    assert (finding.check, finding.state) == ("training on GPU 99", "fault")
