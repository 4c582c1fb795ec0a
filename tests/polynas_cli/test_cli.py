import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import checkpoint_after_an_epoch, image_folder, training, write
from workers.loop import epoch_ending_now

SMALL = ("--data", "digits", "--set", "model.width_scale=0.06", "--set", "train.epochs=2")


@pytest.mark.parametrize("command", [("run", "--space"), ("check",)])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "model:\n  dropblok: 0.1",
            "a.yaml:2: model.dropblok: unknown key. Did you mean 'dropblock'?",
        ),
        ("model:\n  blocks: {min: 3, max: 1}", "a.yaml:2: model.blocks: min (3) is above max (1)"),
        (
            "model: {}\nbaselines: [rpolynet19]",
            "a.yaml:2: baselines.0: unknown baseline 'rpolynet19'",
        ),
        ("model: {}\ndata: {path: photos}", "photos does not exist"),
        (
            "data: digits\nmodel:\n  widths: [8, 8, 8, 8, 8]",
            "a.yaml:3: model.widths: 5 stages are too deep",
        ),
    ],
)
def test_bad_input_gets_one_message_before_anything_starts(cli, command, text, message):
    code, out, err = cli(*command, write("a.yaml", text))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [file.name for file in Path().iterdir()] == ["a.yaml"]


def test_asking_for_too_many_gpus_says_what_to_type(cli):
    present = torch.cuda.device_count()
    code, _, err = cli("run", "--space", "spaces/rpoly.yaml", "--gpus", present + 8)
    assert code == 2
    assert f"this machine has {present} GPU" in err
    assert (f"Use --gpus {present}" if present else "Leave out --gpus") in err


def test_check_as_json(cli):
    summary = json.loads(cli("check", "spaces/degree.yaml", "--json").out)
    assert (summary["size"], summary["feasible_share"]) == (15, 1)
    assert summary["costs"]["log2_degree"] == {"min": 2, "max": 10}


def test_check_shows_users_text_as_text(cli):
    write("a.yaml", 'base: pinet18\nbaselines: [{name: "[red]:smile:\\e[2J", base: pinet18}]')
    assert "[red]:smile:\\x1b[2J" in cli("check", "a.yaml").out


def test_describe_needs_no_download_and_marks_the_papers_figures(cli):
    description = json.loads(cli("describe", "rpolynet18", "--json").out)
    assert [description[key] for key in ("params", "flops", "log2_degree")] == [
        11874130,
        588977152,
        8,
    ]
    out = cli("describe", "dpdc", "--data", "cifar100").out
    assert "In the paper's Table 16: test accuracy 76.2 ± 0.1%" in out


def test_baselines_lists_ours_beside_the_papers(cli):
    [line] = [each for each in cli("baselines").out.splitlines() if each.startswith("pdc ")]
    assert line.split() == ["pdc", "inferred", "5.88M", "5.4M", "823M", "90.9", "±", "0.2%"]


def test_train_makes_a_bundle_that_outlives_its_data_and_is_never_overwritten(cli):
    image_folder("photos", count=10)
    words = ("train", "pinet18", *SMALL[2:], "--data", "photos", "--out", "out")
    assert cli(*words).code == 0
    assert "already has a config.json" in cli(*words).err
    assert cli("train", "out", "--set", "train.epochs=1", "--out", "again").code == 0
    Path("photos").rename("gone")
    description = json.loads(cli("describe", "out", "--json").out)
    assert (description["classes"], description["config"]["train"]["epochs"]) == (2, 2)
    assert {"val_accuracy", "test_accuracy"} <= description.keys()


def test_train_names_its_bundle_after_the_model_by_default(cli):
    config = write("mine.yaml", "base: pinet18")
    for model, name in (("pinet18", "pinet18"), (config, "mine")):
        assert f"The bundle is runs/{name}-trained." in cli("train", model, *SMALL).out
        assert Path(f"runs/{name}-trained/config.json").exists()
    assert "choose another --out" in cli("train", "pinet18", *SMALL).err


def test_train_keeps_another_trainings_checkpoint(cli):
    checkpoint_after_an_epoch(training(), Path("out/checkpoint.safetensors"))
    code, _, err = cli("train", "pinet18", *SMALL, "--out", "out")
    assert code == 2
    assert "unfinished training of another config" in err


def test_a_class_without_training_samples_is_named(cli):
    image_folder("photos/train")
    image_folder("photos/test", ["cat", "owl"])
    out = cli("train", "pinet18", *SMALL[2:], "--data", "photos", "--out", "out").out
    assert "No training samples, so never predicted: owl" in out


def test_train_says_when_it_uses_only_part_of_the_data(cli):
    out = cli("train", "pinet18", *SMALL, "--set", "data.train_per_class=9", "--out", "out").out
    assert "training (at most 9 a class are used)," in out


def test_the_time_left_allows_for_the_full_size_epochs_to_come(cli, monkeypatch):
    def timed(number, *rest):
        return epoch_ending_now(number, *rest) | {"seconds": 10 if number <= 2 else 20}

    monkeypatch.setattr("workers.loop.epoch_ending_now", timed)
    keys = (
        "data.image_size=32",
        "data.train_per_class=2",
        "train.epochs=4",
        "train.small_epochs=2",
    )
    flags = (word for key in keys for word in ("--set", key))
    out = cli("train", "polynas-tiny", "--data", "digits", "--out", "out", *flags).out
    assert re.findall(r"about (\d+) s left", out) == ["50", "40", "20"]


def test_train_explains_divergence(cli):
    code, _, err = cli("train", "pinet18", *SMALL, "--set", "train.lr=1e20", "--out", "out")
    assert code == 1
    assert "diverged" in err


def run_without(modules, *words):
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
        "from polynas_cli import main; main()"
    )
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    done = run_without(["torch", "numpy", "pydantic", "ray"], "--help")
    assert done.returncode == 0
    assert "describe" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("words", [("describe", "rpdc"), ("train", "rpdc", *SMALL, "--out", "out")])
def test_light_commands_work_without_the_distributed_stack(words):
    done = run_without(["ray", "optuna", "mlflow", "deepspeed", "moocore"], *words)
    assert (done.returncode, done.stderr) == (0, "")
    assert "params" in done.stdout
