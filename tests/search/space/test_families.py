"""One space over several families."""

import pytest

import polynas
from search.space.dimensions import all_points, distinct_dimensions
from search.space.space import Space
from search.strategy.encoding import Encoder
from tests.helpers import write

SPACE = """
    data: digits
    model:
      family: {values: [polynet, PolyNeXt, monet]}
      widths: [{values: [8, 16]}]
      blocks: 1
      decomposition: {values: [ncp, ccp]}
      cells: 1
      stacks: {min: 1, max: 3}
      norm: {values: [layer, batch]}
    baselines:
      - {name: deep, model: {family: polynext, widths: [16], cells: 1, stacks: 3}}
"""


def test_a_key_is_drawn_only_for_the_families_that_have_it():
    space = Space.load(write("a.yaml", SPACE))
    drawn = [space.candidate_at(point) for point in all_points(space.template)]
    assert space.size == len({each.key for each in drawn}) == 2 * (2 + 3 * 2 + 2)
    assert {(x.config.model.family, *sorted(x.searched)) for x in drawn} == {
        ("polynet", "model.decomposition", "model.family", "model.widths.0"),
        ("polynext", "model.family", "model.norm", "model.stacks", "model.widths.0"),
        ("monet", "model.family", "model.norm", "model.widths.0"),
    }
    assert space.baselines[0].point == {
        "model.family": "PolyNeXt",
        "model.widths.0": "16",
        "model.stacks": 3,
        "model.norm": "layer",
    }


def test_the_sampler_sees_a_shared_key_once_and_an_absent_one_not_at_all():
    space = Space.load(write("a.yaml", SPACE))
    names = [each.name for each in distinct_dimensions(space.template)]
    encoder = Encoder(space.template)
    points = [space.lowest_point({"model.family": x}) for x in ("polynet", "monet")]
    rows = encoder.encode(points)
    assert len(names) == 5
    assert encoder.distances(rows, rows)[0, 1, names.index("model.widths.0")] == 0
    assert not rows[:, encoder.column_keys == names.index("model.stacks")].any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stacks: {min", "staks: {min", r"a.yaml:8: model.staks: unknown key"),
        ("cells: 1\n", "swap: true\n", "a.yaml:7: model.swap: is a key of squeezenet"),
        ("[layer, batch]", "[layer, position]", "a.yaml:9: model.norm: should be 'layer' or 'bat"),
        ("      cells: 1\n", "", "model.cells: has by default 3 values"),
    ],
)
def test_a_fault_is_found_before_the_search(old, new, message):
    with pytest.raises(polynas.InputError, match=message):
        Space.load(write("a.yaml", SPACE.replace(old, new)))


def test_the_full_size_space_holds_its_baseline():
    [baseline] = Space.load("spaces/families-gpu.yaml").baselines
    assert baseline.point
