import functools
import math
from collections import Counter

import pytest

from polynas.api import open_model
from polynas.config.baselines import baseline_names, find_baseline
from polynas.costing import costs_of

# On CIFAR-10: params, and flops where they are known exactly.
EXACT = {
    "rpolynet18": (11_874_130, 588_977_152),
    "dpolynet18": (7_139_021, 553_345_980),
    "rpdc": (7_344_465, 908_265_984),
    "dpdc": (5_973_783, 836_962_816),
    "rpolynet34": (22_547_162, 1_226_511_360),
    "dpolynet34": (13_490_533, 1_169_888_256),
    "pinet18": (11_874_130, 588_977_152),
    "pdc": (5_881_297,),
    "dpolynet152": (54_196_649,),
    "alexnet": (8_576_906,),
    "squeezenet": (146_570,),
    "hemet-f34": (937_034,),
    "inceptionnet": (5_879_066,),
    "hemet-i789": (20_376_010,),
    "polynas-small": (432_132, 19_737_856),
    "polynas-he": (660_848, 24_077_568),
    "polynas-he-large": (901_041, 115_180_800),
    "resnet18-teacher": (11_173_962, 555_422_720),
    "polynas-tiny": (18_319, 972_096),
    "polynas-cifar10": (702_644, 85_635_264),
    "polynas-cifar100": (960_303, 94_741_504),
}
# Unpublished layouts that miss the paper's figure. docs/baselines.md shows both numbers.
MISSES = {
    ("pdc", "cifar10"): 5_881_297,
    ("pdc", "cifar100"): 5_904_427,
    ("pdc", "stl10"): 5_881_297,
    ("pdc", "tiny-imagenet"): 5_930_127,
    ("rpolynet152", "cifar10"): 61_197_052,
    ("rpolynet152", "cifar100"): 61_243_172,
    ("dpolynet18", "imagenet"): 1_807_688_124,
}


def test_every_baseline_has_a_count_to_be_held_to():
    assert EXACT.keys() <= set(baseline_names())
    for baseline in map(find_baseline, set(baseline_names()) - EXACT.keys()):
        figures = [row.params or row.flops for row in baseline.published]
        assert baseline.counted or any(figures), baseline.name


@pytest.mark.parametrize("name", baseline_names())
def test_counts_match_the_papers(name, monkeypatch):
    monkeypatch.setattr("polynas.api.costs_of", functools.partial(costs_of, encrypted=False))
    baseline, costs = find_baseline(name), open_model(name).costs
    assert baseline.name == name
    if name in EXACT:
        assert (costs.params, costs.flops)[: len(EXACT[name])] == EXACT[name]
    for data, counts in baseline.counted.items():
        ours = open_model(name, data).costs
        assert counts == {"params": ours.params, "flops": ours.flops}
    for row in baseline.published:
        for metric in ("params", "flops"):
            if (published := getattr(row, metric)) is None:
                continue
            ours = getattr(open_model(name, row.data).costs, metric)
            if (name, row.data) in MISSES:
                assert baseline.layout == "inferred" or row.data == "imagenet"
                assert ours == MISSES[name, row.data]
            else:
                assert ours == pytest.approx(published, rel=0.03), (row.data, metric)


def test_degrees():
    assert open_model("rpolynet18").costs.log2_degree == 8
    assert open_model("dpolynet18").costs.log2_degree == math.log2(2704)
    assert open_model("resnet18-linear").costs.log2_degree == 0
    assert open_model("hybrid-pinet").costs.log2_degree is None


def test_every_row_of_every_table_is_there():
    rows = Counter(row.table for name in baseline_names() for row in find_baseline(name).published)
    assert rows.pop(None) == 15  # PolyNeXt's and MONet's
    assert rows == {12: 10, 13: 6, 14: 10, 15: 12, 16: 12, 17: 4, 18: 4, 19: 12, 20: 20, 21: 6}


@pytest.mark.parametrize("data", ["cifar10", "cifar100"])
def test_a_baselines_file_is_a_config(data):
    by_file = open_model("baselines/rpolynet18.yaml", data).config
    assert by_file == open_model("rpolynet18", data).config
    assert by_file.model.alpha == (0 if data == "cifar10" else None)
    assert open_model("baselines/rpolynet18.yaml", data, ["model.alpha=2"]).config.model.alpha == 2


@pytest.mark.parametrize(
    ("model", "data", "keys", "expected"),
    [
        ("polynas-cifar100", None, [], ("cifar100", 0.01)),
        ("baselines/polynas-cifar100.yaml", None, [], ("cifar100", 0.01)),
        ("polynas-cifar10", "cifar10", [], ("cifar10", 0.01)),
        ("polynas-cifar10", None, ["data.val_fraction=0.2"], ("cifar10", 0.2)),
        ("polynas-cifar100", "cifar10", [], ("cifar10", 0.1)),
        ("polynas-cifar100", None, ["data.name=cifar10"], ("cifar10", 0.1)),
        ("rpolynet18", None, [], ("cifar10", 0.1)),
    ],
)
def test_a_baseline_has_its_own_data_and_split_unless_it_is_given_others(
    model, data, keys, expected
):
    found = open_model(model, data, keys).config.data
    assert (found.name, found.val_fraction) == expected
