"""Trials, checkpoints and bundles are tied to what a user's own code computed."""

import json
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import TINY, checkpoint_after_an_epoch, training, write

BLOCK = """
    from torch import nn

    from {helper} import mix

    class Block(nn.Module):
        def __init__(self, spec):
            super().__init__()
            self.branch = spec.conv(spec.inputs, spec.width, 3, spec.stride)

        def forward(self, x, z):
            h = self.branch(x)
            return z + h, mix(h, z)
"""


@pytest.fixture
def code(monkeypatch):
    """A block, and a way to edit the module that it imports."""
    name = f"block_{time.time_ns()}"
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(f"{name}.py", BLOCK.format(helper=f"{name}_helper"))

    def edit(line):
        write(f"{name}_helper.py", f"def mix(h, z):\n    return {line}\n")
        for module in (name, f"{name}_helper"):
            sys.modules.pop(module, None)

    edit("h * z")
    edit.model = TINY | {"decomposition": f"{name}:Block"}
    return edit


@pytest.mark.slow
def test_an_edit_stops_all_that_would_pass_old_figures_off_as_its_own(cli, code, in_process):
    train = {"epochs": 2, "lr": {"values": [0.01, 0.02]}}
    write("a.json", json.dumps({"data": "digits", "model": code.model, "train": train}))
    run = ("run", "--space", "a.json", "--out", "run", "--trials")
    assert cli(*run, 1).code == 0
    code("-h * z")
    for words in (
        (*run, 2),
        ("export", "run", "--out", "winner", "--trust-builder"),
        ("evaluate", "run/models/0", "--trust-builder"),
        ("finalize", "run", "--epochs", 1),
        ("ablate", "run"),
        ("describe", "run/models/0", "--trust-builder"),
    ):
        done = cli(*words)
        assert done.code == 2 and "no longer computes what it did" in done.err, words
        assert "validation accuracy" not in done.out
    code("z * h  # the same, in other words")
    assert cli(*run, 2).code == 0
    assert cli("export", "run", "--out", "winner", "--trust-builder").code == 0


def test_a_training_does_not_continue_with_other_code(code):
    checkpoint_after_an_epoch(training(code.model, epochs=2, lr=0.01), "state")
    assert training(code.model, checkpoint=Path("state"), epochs=2, lr=0.01).history
    code("h * h")
    with pytest.raises(ValueError, match="no longer computes what it did"):
        training(code.model, checkpoint=Path("state"), epochs=2, lr=0.01)


def test_code_that_draws_random_numbers_is_not_taken_for_an_edit(cli, code):
    code("h * z * __import__('random').random()")
    write(
        "a.json",
        json.dumps({"data": "digits", "model": code.model, "train": {"epochs": 1, "lr": 0.01}}),
    )
    assert cli("train", "a.json", "--out", "model").code == 0
    assert cli("evaluate", "model", "--trust-builder").code == 0
