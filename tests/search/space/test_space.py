import math
import random
from pathlib import Path

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import polynas
from polynas.api import open_model
from polynas.config.document import Document, to_yaml
from polynas.data.batches import Batches
from polynas.errors import CombinationError
from search.space.dimensions import all_points, dimensions, parse_section
from search.space.space import Space
from search.space.survey import require_feasible, survey
from tests.helpers import BACKBONE, ROOT, TINY, image_folder, load_data, save_bundle, write
from workers.loop import Training

SHIPPED = sorted(file.name for file in (ROOT / "spaces").glob("*.yaml"))


def space_of(**tree):
    return Space.load({"data": "digits", "model": TINY, **tree})


def candidates(space):
    return [space.candidate_at(point) for point in all_points(space.template)]


@pytest.mark.parametrize("name", SHIPPED)
def test_draws_from_a_shipped_space_build_train_and_survive_saving(name, tmp_path):
    folder = image_folder("data", count=4, size=(32, 32))
    batches = Batches(load_data(folder), torch.device("cpu"))
    tree = Document.read(ROOT / "spaces" / name, name).tree
    for model in tree.setdefault("model", {}).get("values", [tree["model"]]):
        if model.get("family") == "head":
            del tree["data"]  # the pixels will do for its vector
        else:
            model["width_scale"] = 0.2 if name.startswith("families") else 0.06
    space = Space.load(tree | {"baselines": []}, folder, ["train.epochs=1"])
    images = torch.randn(3, 3, 32, 32)

    @settings(max_examples=25 if name == "rpoly.yaml" else 6)
    @given(st.integers())
    def check(seed):
        rng = random.Random(seed)
        try:
            candidate = space.candidate_at(space.pick(lambda dimension: dimension.sample(rng)))
        except CombinationError:
            assume(False)
        run = Training(candidate.config, batches)
        before = run.network.head.weight.clone()
        assert math.isfinite(run.run_epoch()["train_loss"])
        assert not torch.equal(run.network.head.weight, before)
        save_bundle(run, tmp_path / "bundle")
        loaded = polynas.load_model(tmp_path / "bundle")
        torch.testing.assert_close(loaded.state_dict(), run.network.state_dict(), rtol=0, atol=0)
        assert polynas.measure(loaded, (3, 32, 32)) == space.completed(candidate).costs
        assert loaded(images).shape == (3, 2)

    check()


@pytest.mark.parametrize(
    ("name", "distinct"),
    [("degree", 15), ("limited-data", 18), ("regularizers", 48), ("dense", 24)],
)
def test_the_papers_experiments_are_grids_of_distinct_trials(name, distinct):
    space = Space.load(f"spaces/{name}.yaml")
    assert space.settings.sampler == "grid"
    assert len({each.config.identity for each in candidates(space)}) == space.trials == distinct


def test_the_degree_space_has_the_degrees_of_table_12():
    degrees = {each.costs.log2_degree for each in candidates(Space.load("spaces/degree.yaml"))}
    assert degrees == {2, 4, 6, 8, 10}


def test_the_papers_layouts_lie_inside_rpoly():
    space = Space.load("spaces/rpoly.yaml")
    names = [each.baseline for each in space.baselines]
    assert names == ["pinet18", "rpolynet18", "dpolynet18", "rpdc", "dpdc"]
    for each in space.baselines:
        assert space.config_at(each.point) == open_model(each.baseline).config


def test_a_narrowed_baseline_is_found_in_a_space_and_a_stranger_is_not():
    narrow = {"name": "narrow", "base": "rpdc", "model": {"width_scale": 0.25}}
    model = {"base": {"values": ["dpdc", "rpdc"]}, "width_scale": {"min": 0.1, "max": 0.5}}
    inside, outside = space_of(model=model, baselines=[narrow, "rpdc"]).baselines
    assert (inside.point, outside.point) == ({"model.base": "rpdc", "model.width_scale": 0.25}, {})


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(90, 90), ("90", 90), ("10m", 600), ("1.5 Hours", 5400), ("1d2h", 93600)],
)
def test_times_as_people_write_them(written, seconds):
    space = space_of(search={"time": written})
    assert (space.settings.time, space.trials) == (seconds, math.inf)


def test_ranges_steps_lengths_and_columns():
    space = space_of(
        model={
            "widths": [4, {"min": 4, "max": 13, "step": 4}],
            "blocks": {"min": 1, "max": 2, "length": 2},
        },
        train={"label_smoothing": {"min": 0, "max": 0.3, "step": 0.1}},
    )
    found = candidates(space)
    assert space.size == len(found) == 3 * 4 * 4
    assert found[-1].searched == {
        "model.widths.1": 12,
        "model.blocks.0": 2,
        "model.blocks.1": 2,
        "train.label_smoothing": 0.3,
    }


def test_the_schema_decides_whether_a_range_is_whole_numbers():
    space = space_of(
        model={"widths": [4], "width_scale": {"min": 1, "max": 2}, "alpha": {"min": 0, "max": 1}},
        train={"batch_size": {"min": 8.0, "max": "1k", "log": True}},
    )
    kinds = {each.name: each.is_integer for each, _ in dimensions(space.template)}
    assert kinds == {"model.width_scale": False, "model.alpha": False, "train.batch_size": True}


def test_whole_sections_as_values_couple_keys_and_mix_families():
    options = [
        {"family": "resnet", "widths": [4], "blocks": {"values": [1, 2]}},
        {"base": "rpdc", "width_scale": 0.1, "blocks": {"min": 1, "max": 3}},
    ]
    found = candidates(space_of(model={"values": options}))
    layouts = [(each.config.model.family, each.searched["model.blocks"]) for each in found]
    assert layouts == [("resnet", 1), ("resnet", 2), ("polynet", 1), ("polynet", 2), ("polynet", 3)]


def test_a_baseline_takes_fixed_train_values_and_keeps_its_own_for_ranges():
    space = space_of(
        train={"epochs": 2, "label_smoothing": {"min": 0.2, "max": 0.3}},
        baselines=["pinet18", {"name": "thin", "base": "dpdc", "model": {"width_scale": 0.25}}],
    )
    trains = {each.baseline: each.config.train for each in space.baselines}
    assert {name: (t.epochs, t.label_smoothing) for name, t in trains.items()} == {
        "pinet18": (2, 0),
        "thin": (2, 0.1),
    }


def test_a_baseline_shares_what_all_alternatives_agree_on_and_is_what_its_name_says():
    options = [{"optimizer": "adamw", "epochs": 3}, {"optimizer": "sgd", "epochs": 3}]
    entry = {"name": "resnet18", "model": {"width_scale": 0.25}}
    [baseline] = space_of(train={"values": options}, baselines=[entry]).baselines
    assert (baseline.config.train.epochs, baseline.config.train.optimizer) == (3, "sgd")
    assert baseline.config.model.family == "resnet"


def test_a_builders_ranges_are_as_they_are_written():
    keys = {"family": "a:b", "alpha": {"min": 2, "max": 8}, "groups": {"min": 0.5, "max": 1}}
    assert [each.is_integer for each, _ in dimensions(parse_section("model", keys))] == [
        True,
        False,
    ]


def test_keys_that_only_some_families_take_make_other_draws_infeasible():
    model = {"family": {"values": ["polynet", "sckn"]}, "he": {"values": [False, True]}}
    assert len(survey(space_of(model=model)).feasible) == 3


@pytest.mark.parametrize("name", SHIPPED)
def test_the_resolved_space_reads_back_the_same(name):
    # Only the smallest backbone is downloaded for the tests.
    changes = ["train.epochs=2", *[f"data.backbone={BACKBONE}"] * (name == "head.yaml")]
    tree = Space.load(f"spaces/{name}", "cifar100", changes).to_tree()
    assert Space.load(write("space.yaml", to_yaml(tree))).to_tree() == tree


def test_the_users_file_wins_over_the_shipped_one():
    assert "shipped" in Space.load("spaces/quickstart.yaml").document.source
    write("spaces/quickstart.yaml", "name: mine\nbase: pinet18")
    assert Space.load("spaces/quickstart.yaml").name == "mine"


def test_a_survey_counts_what_is_infeasible_and_why():
    found = survey(
        space_of(
            model={"blocks": 1, "widths": {"values": [[4], [8], [64], [4] * 5]}},
            constraints={"params": {"max": "10k"}},
        )
    )
    assert (found.draws, len(found.feasible)) == (4, 2)
    assert found.objections["params must be at most 10k"] == 1
    assert any("too deep" in reason for reason in found.objections)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  lr: {min: 0.2, max: 0.1}", r":4: train.lr: min \(0.2\) is above max"),
        ("train: {lr: {min: 0.1}}", "both min and max"),
        ("train: {lr: {min: 0, max: 1, log: true}}", "must start above 0"),
        ("train: {lr: {min: 1, max: 2, stepp: 1}}", "Did you mean 'step'"),
        ("train: {lr: {value: [1]}}", "Did you mean 'values'"),
        ("train: {lr: {values: []}}", "at least 1 item"),
        ("train: {lr: {values: [1, 1]}}", "listed twice"),
        ("train: {epochs: {min: 1.5, max: 3}}", "whole numbers"),
        ("train: {momentum: {min: 0.5, max: 1.5}}", "less than 1, not 1.5"),
        (
            "train:\n  schedule:\n    values:\n    - step\n    - cosin",
            r":7: train.schedule: .*'cosin'",
        ),
        ("train:\n  values:\n  - {lr: 1}\n  - {lrr: 1}", r":6: train.lrr: unknown key"),
        ("objectives: [val_accuracy, flop]", "Did you mean 'flops'"),
        ("objectives: [test_accuracy]", "never chooses"),
        ("objectives: [params]", "must include val_accuracy"),
        ("constraints: {params: 1M}", r"expected \{max: 1M\}"),
        ("constraints: {val_accuracy: {min: 90}}", "0.9"),
        ("constraints: {params: {max: 5}}", r":3: no point of the space is feasible: params"),
        ("search: {time: 1 fortnight}", "such as 90s"),
        ("search: {time: 1h30}", "such as 90s"),
        ("search: {sampler: tpee}", "should be 'auto'"),
        ("search: {sampler: grid}\ntrain: {lr: {min: 0.1, max: 1}}", "needs a step .* train.lr"),
        ("search: {sampler: greedy}", "greedy needs modules to swap"),
        ("objectives: [val_accuracy, he_runnable]", "make it a constraint"),
        ("constraints: {he_runnable: false}", "expected true"),
        ("baselines: [pinet18, pinet18]", "listed twice"),
        ("baselines: [{base: pinet18}]", "'name' is missing"),
        ("baselines:\n- name: a\n  model: {widht: 1}", r":5: baselines.0.model.widht"),
        ("baseline: [pinet18]", "Did you mean 'baselines'"),
    ],
)
def test_a_bad_space_names_line_and_cause(text, message):
    file = Path("a.yaml")
    file.write_text(f"data: digits\nmodel: {{widths: [4]}}\n{text}")
    with pytest.raises(polynas.InputError, match=message):
        require_feasible(Space.load(file))
