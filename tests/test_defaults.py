"""With no option given, users' data gets a right answer and an honest score."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import search
from search.scheduling.retraining import retraining
from search.space.goals import Goals
from search.space.space import Space
from search.study.records import Record
from tests import hard_data
from tests.helpers import TINY, image_folder, save_image, write

BRIEFLY = ("--set", "train.epochs=12", "--set", "train.batch_size=32")
SMALL = {"blocks": 1, "widths": [8, 16], "phi": "batch", "dropblock": 0}
FAST = {"recipe": "fast", "epochs": 12, "batch_size": 32}


def train(cli, data, *words, model=None, out="model"):
    model = model or write("small.json", json.dumps({"model": SMALL, "train": FAST}))
    done = cli("train", model, "--data", data, "--out", out, *words)
    assert done.code == 0, done.err
    return json.loads(Path(out, "config.json").read_text())


def evaluated(cli, *words):
    return json.loads(cli("evaluate", *words, "--json").out)


def config_for(cli, data, *words, model="polynas-tiny"):
    return json.loads(cli("describe", model, "--data", data, "--json", *words).out)["config"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [hard_data.arrows, hard_data.wide, hard_data.by_brightness_and_grain]
)
def test_nothing_that_tells_the_classes_apart_is_erased(cli, case):
    train(cli, case("data"), *BRIEFLY, model="polynas-tiny")
    assert evaluated(cli, "model", "--split", "all")["accuracy"] > 0.97


@pytest.mark.parametrize(
    ("model", "assignment", "is_mirrored"),
    [
        ("polynas-tiny", "train.seed=0", False),
        ("rpolynet18", "train.recipe=fast", False),
        ("polynas-tiny", "data.mirror=true", True),
        ("polynas-tiny", "train.augment=[flip]", True),
    ],
)
def test_a_users_pictures_are_mirrored_only_on_request(cli, model, assignment, is_mirrored):
    config = config_for(cli, image_folder("data"), "--set", assignment, model=model)
    assert ("flip" in config["train"]["augment"]) == is_mirrored
    assert "flip" in config_for(cli, "cifar10", model=model)["train"]["augment"]


@pytest.mark.parametrize("column", ["patient", "Subject ID", "speaker"])
def test_groups_stay_whole(cli, column):
    trained = train(cli, hard_data.patients("data", column))
    assert trained["config"]["data"]["group_column"] == column
    assert trained["metrics"]["val_accuracy"] + trained["metrics"]["test_accuracy"] < 2 * 0.8


def test_a_column_may_be_called_no(cli):
    config = config_for(cli, hard_data.patients("data", "No"), "--set", "data.group_column=No")
    assert config["data"]["group_column"] == "No"


@pytest.mark.slow
def test_a_search_learns_a_rare_class_and_no_score_counts_a_copy(cli, in_process):
    data = hard_data.rare_and_copied("data")
    space = {"model": SMALL | {"alpha": {"values": [0.5, 1]}}, "train": FAST}
    run = ("run", "--space", write("a.json", json.dumps(space)), "--data", f"{data}/given")
    said = cli(*run, "--out", "run", "--trials", 1).out
    for choice in ("val_balanced_accuracy as the objective", "train.balance=true", "data.folds="):
        assert f"Chosen: {choice}" in said
    assert cli(*run, "--out", "run", "--trials", 2).code == 0
    assert cli("finalize", "run", "--models", 1, "--seeds", 1, "--epochs", 12).code == 0
    assert cli("export", "run", "--out", "winner").code == 0
    assert evaluated(cli, "winner", "--data", f"{data}/unseen")["balanced_accuracy"] > 0.55

    [final] = csv.DictReader(Path("run/final.csv").read_text().splitlines())
    tested = evaluated(cli, "winner")
    assert float(final["test_accuracy"]) == pytest.approx(tested["accuracy"])
    refused = cli("evaluate", "winner", "--data", f"{data}/given/test")
    assert refused.code == 2 and "every sample is a copy" in refused.err


def test_copies_of_training_files_are_left_out_of_any_score(cli):
    image_folder("data/train", count=20)
    image_folder("data/test", count=4)
    for number in range(3):
        shutil.copy(f"data/train/cat/{number}.png", f"data/test/cat/copy{number}.png")
    shutil.copy("data/test/dog/0.png", "data/test/dog/again.png")
    train(cli, "data", "--set", "train.epochs=1")
    shutil.copytree("data/test", "elsewhere")
    assert evaluated(cli, "model")["samples"] == 8
    assert evaluated(cli, "model", "--data", "elsewhere")["samples"] == 8
    assert evaluated(cli, "model", "--set", "data.score_copies=true")["samples"] == 12


@pytest.mark.slow
def test_what_a_space_says_is_never_chosen_for_it(cli, in_process):
    image_folder("data", ["common"], count=60)
    image_folder("data", ["rare"], count=10)
    space = {
        "data": {"path": "data", "folds": None},
        "objectives": ["val_accuracy"],
        "model": TINY,
        "train": {"epochs": 1},
    }
    said = cli("run", "--space", write("a.json", json.dumps(space))).out
    assert "Pareto front" in said and "Chosen" not in said


@pytest.mark.slow
def test_a_small_set_is_validated_whole(in_process):
    space = {"model": TINY, "train": {"epochs": 1}}
    search.run_search(space, data=image_folder("data", count=120), out="run")
    assert Space.load("run/space.yaml").task.data.folds == 5


def test_train_balances_rare_classes_unless_told_otherwise(cli):
    image_folder("data", count=10)
    for number in range(40):
        save_image(f"data/cat/more{number}.png", (0, 0, number))
    once = ("--set", "train.epochs=1")
    assert train(cli, "data", *once)["config"]["train"]["balance"]
    plain = train(cli, "data", *once, "--set", "train.balance=false", out="plain")
    assert not plain["config"]["train"]["balance"]


def test_two_spellings_are_one_class_or_a_question(cli):
    found = json.loads(cli("data", image_folder("pets", ["Cat", "cat", "dog"]), "--json").out)
    assert found["classes"] == ["Cat", "dog"]
    letters = image_folder("letters", ["A", "a", "b"])
    assert "unclear whether 'A' and 'a' are one class" in cli("data", letters).err
    apart = cli("data", letters, "--set", "data.merge_classes=false", "--json")
    assert json.loads(apart.out)["classes"] == ["A", "a", "b"]


@pytest.mark.slow
def test_finalize_and_evaluate_agree_on_what_guessing_scores(cli, in_process):
    for split, counts in (("train", (24, 20)), ("test", (11, 13))):
        image_folder(f"data/{split}", count=24)
        for name, count in zip(("cat", "dog"), counts, strict=True):
            for number in range(count, 24):
                Path(f"data/{split}/{name}/{number}.png").unlink()
    search.run_search({"model": TINY, "train": {"epochs": 1}}, data="data", out="run")
    said = cli("finalize", "run", "--seeds", 1, "--epochs", 1).out
    assert "largest class gives test_accuracy 54.2%" in said
    assert "On 24 test samples, chance alone can move a figure by up to 20.0 points." in said
    assert evaluated(cli, "run/final/models/0")["guessing"]["accuracy"] == 13 / 24


@pytest.mark.parametrize(
    ("metric", "written", "meant"),
    [
        ("he_seconds", "2m", 120),
        ("he_seconds", "500ms", 0.5),
        ("latency_ms", "2s", 2000),
        ("params", "2m", 2e6),
    ],
)
def test_a_bound_is_read_in_its_own_unit(metric, written, meant):
    assert Goals.parse({"constraints": {metric: {"max": written}}}).constraints[metric].max == meant


def test_a_letter_multiplies_only_what_is_counted(cli):
    assert "expected a number" in cli("describe", "rpolynet18", "--set", "train.lr=1m").err


def test_a_negative_class_stays_a_number_in_csv(cli):
    train(cli, image_folder("data", ["-1", "1"], count=20))
    [row] = csv.DictReader(cli("predict", "model", "data/-1/0.png", "--csv").out.splitlines())
    assert row["class"] == "-1"


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize(
    ("header", "cells", "group"),
    [
        ("split", lambda name, number: ("train", "test")[number > 9], None),
        ("person", lambda name, number: name, None),
        ("group,subject", lambda name, number: f"{name == 'owl'},{number}", "subject"),
        ("anon_patient_id", lambda name, number: number // 2, "anon_patient_id"),
    ],
)
def test_only_what_groups_samples_is_taken_for_groups(cli, header, cells, group, has_labels):
    classes = ("cat", "dog", "owl")
    image_folder("data", classes, count=12)
    rows = [f"{x}/{n}.png,{cells(x, n)}{f',{x}' * has_labels}" for x in classes for n in range(12)]
    write("data/about.csv", "\n".join([f"file,{header}{',label' * has_labels}", *rows]))
    words = ("--set", "data.labels=about.csv") if has_labels else ()
    assert config_for(cli, "data", *words)["data"]["group_column"] == group


def test_other_data_is_not_scored_on_patients_that_the_model_knows(cli):
    header, *rows = Path(hard_data.patients("data"), "labels.csv").read_text().splitlines()
    shutil.copytree("data", "later")
    for folder, visits in (("data", "012"), ("later", "345")):
        own = [row for row in rows if row.partition(".")[0][-1] in visits]
        write(f"{folder}/labels.csv", "\n".join([header, *own]))
    train(cli, "data", "--set", "train.epochs=1")
    assert (
        evaluated(cli, "model", "--data", "later")["samples"]
        == evaluated(cli, "model")["samples"]
        == 30
    )


def test_finalize_keeps_the_mirroring_that_validation_chose():
    space = Space.load(
        {"model": TINY, "train": {"augment": {"values": [["flip"], ["shift"]]}}},
        image_folder("data"),
    )
    record = Record(0, space.candidate_at(space.lowest_point()), 0, {}, "complete", ())
    assert retraining(record, space, 0, 3, []).config.train.augment == ("flip",)
