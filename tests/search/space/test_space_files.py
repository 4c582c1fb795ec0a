"""Space files as people write them."""

import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polynas import InputError
from polynas.config.document import Document, to_yaml
from polynas.config.train import TrainConfig
from polynas.models.polynet import PolyNetConfig
from search.space.dimensions import all_points
from search.space.schema import schema_text
from search.space.space import Space
from tests.helpers import ROOT, image_folder, write

SHIPPED = sorted((ROOT / "spaces").glob("*.yaml"))


def meaning(text):
    space = Space.load(write("a.yaml", text if "model:" in text else f"model: {{}}\n{text}"))
    configs = [space.config_at(point) for point in all_points(space.template)]
    return configs, space.goals, space.settings, [each.baseline for each in space.baselines]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("train: {lr: 1e-4, epochs: '5'}", "train: {lr: 0.0001, epochs: 5}"),
        ("train: {lr: '1E-4', epochs: 5.0}", "train: {lr: 0.0001, epochs: 5}"),
        ("constraints: {params: {max: 12e6}}", "constraints: {params: {max: 12000000}}"),
        ("constraints: {Params: {max: 12 M}}", "constraints: {params: {max: 12000000}}"),
        ("model: {he: yes, pool: off, alpha: None}", "model: {he: true, pool: none, alpha: null}"),
        ("model: {he: 'No', dense: null, phi: IBN}", "model: {dense: none, phi: ibn}"),
        ("model: {he: {values: [no, YES]}}", "model: {he: {values: [false, true]}}"),
        ("train: {compile: off, clip_norm: off}", "train: {compile: false}"),
        ("train: {compile: AUTO, optimizer: AdamW}", "train: {optimizer: adamw}"),
        ("train: {epochs: {min: '1', max: 2e0}}", "train: {epochs: {values: [1, 2]}}"),
        ("data: {name: CIFAR-10}", "data: cifar10"),
        ("data: Tiny ImageNet", "data: {name: tiny-imagenet}"),
        (
            "search: {sampler: TPE, early_stopping: off}",
            "search: {sampler: tpe, early_stopping: false}",
        ),
        ("search: {early_stopping: None, trials: None}", "search: {}"),
        ("baselines: PiNet18", "baselines: [pinet18]"),
        ("objectives: [VAL_ACCURACY, FLOPs]", "objectives: [val_accuracy, flops]"),
        ("model: {widths: &w [8, 16], ranks: *w}", "model: {widths: [8, 16], ranks: [8, 16]}"),
        ("train:\u00a0{lr:\u00a00.5}", "train: {lr: 0.5}"),
        ("model:\n\u00a0\u00a0blocks: 1", "model: {blocks: 1}"),
    ],
)
def test_a_spelling_means_what_was_meant(written, meant):
    assert meaning(written) == meaning(meant)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("model: {}\ntrain:\n  lr: 0,1", r"a.yaml:3: .*with a point"),
        ("model: {}\ntrain: {lr: 0,1}", r"a.yaml:2: .*with a point"),
        ("model: {}\ntrain:\n  lr: {min: 0,01, max: 0,2}", r"a.yaml:3: .*with a point"),
        ("model: {}\nserach: {}", r"a.yaml:2: .*Did you mean 'search'"),
        ("model: {}\nconstraints:\n  params:\n    max: 12,000,000", r"a.yaml:4: .*comma"),
    ],
)
def test_a_slip_gets_its_line_and_a_suggestion(written, message):
    with pytest.raises(InputError, match=message):
        meaning(written)


def test_paths_may_have_spaces_and_start_at_the_file_or_at_home(monkeypatch):
    photos = image_folder("my home/my photos").resolve()
    monkeypatch.setenv("HOME", str(photos.parent))
    for path in ("../my photos", "~/my photos/", photos):
        file = write("my home/my spaces/a.yaml", f"data:\n  path: {path}\nmodel: {{widths: [4]}}")
        assert Space.load(file).task.data.path == photos


KEYS = st.sampled_from(
    [
        *PolyNetConfig.model_fields,
        *TrainConfig.model_fields,
        "base",
        "name",
        "path",
        "params",
        "trials",
    ]
)
LEAVES = st.one_of(
    st.sampled_from([None, True, 0, 1, 3, -1, 0.5, 1e300, 10**30, float("nan"), float("inf")]),
    st.sampled_from(["", "ncp", "1M", "1e999", "0,1", "resnet", "pinet18", "digits", "a:b", "\0"]),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["min", "max", "step", "log", "length", "values"]), inner, max_size=3
        )
    ),
    max_leaves=5,
)
SECTIONS = (
    "name",
    "base",
    "data",
    "model",
    "train",
    "objectives",
    "constraints",
    "baselines",
    "search",
)


@settings(max_examples=600)
@given(st.sampled_from(SECTIONS), VALUES | st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_tree_is_a_space_or_gets_a_message(section, value):
    tree = {"data": "digits", "model": {"widths": [4], "blocks": 1}, section: value}
    try:
        space = Space.load(tree)
    except InputError as error:
        assert str(error).startswith("space")
    else:
        again = Space.load(write("a.yaml", to_yaml(space.to_tree())))
        assert (again.size, again.goals) == (space.size, space.goals)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [*"a1:-?,[]{}&*!|>'\"%@#\n\t \0é", "<<", "!!set", "!!binary", ": ", "*a", "&a "]
        )
    )
)
def test_any_text_is_a_document_or_gets_a_message(pieces):
    Path("a.yaml").write_text("a: " + "".join(pieces), encoding="utf-8")
    try:
        json.dumps(Document.read(Path("a.yaml")).tree)
    except InputError as error:
        assert str(error).startswith("a.yaml")


def test_the_shipped_schema_is_current_takes_every_shipped_space_and_catches_slips():
    text = (ROOT / "spaces/space.schema.json").read_text()
    assert text == schema_text() + "\n", "run `make schema`"
    validator = jsonschema.Draft7Validator(json.loads(text))
    for file in SHIPPED:
        assert file.read_text().startswith("# yaml-language-server: $schema=space.schema.json\n")
        validator.validate(Document.read(file).tree)
    validator.validate({"model": {"family": "mine:build", "anything": 1}})
    for model in ({"dropblok": 0}, {"phi": ["ibn", {"values": ["bach"]}]}, {"blocks": {"mn": 1}}):
        assert not validator.is_valid({"model": model})


def test_init_gives_copies_that_win_and_never_overwrites_them(cli):
    assert cli("init", ".").code == 0
    assert Path("cluster/setup.sh").exists() and Path("spaces/space.schema.json").exists()
    write("spaces/rpoly.yaml", "name: mine\nbase: pinet18")
    assert cli("init", ".").out.startswith("Left as they were: ")
    assert Space.load("spaces/rpoly.yaml").name == "mine"
