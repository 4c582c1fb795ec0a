"""What formats 1 and 2 stored goes on with the samples, classes and splits that it had."""

import pytest

from polynas.upgrades import EARLIER_DEFAULTS
from tests.helpers import load_data
from tests.polynas.data import exports

# Of the pixels, labels, classes and groups, and the given splits' sizes, as release 2 read them.
READINGS = {
    "masks_beside_the_list": ("604846f57636820b.ac3a43c0a0cadcd6", [20]),
    "groups_in_a_second_table": ("180191cd75bad24f.76de2f0ffa97edb3", [20]),
    "labelling_tool": ("e0943ceb703812af.46a22c646c573bf9", [20]),
    "folder_of_unlabelled": ("892587091dc12e57.fe0c973fe50a5c77", [40]),
    "patients_in_the_paths": ("cba19fbb0f855363.6779b275c911b21a", [60]),
    "only_the_test_labels_in_a_table": ("486f3b8767802447.b362752e77cc8b4e", [20]),
    "splits_in_tables": ("486f3b8767802447.46a22c646c573bf9", [20]),
    "western_table": ("486f3b8767802447.13c8c95173d0d444", [20]),
    "same_subfolders": ("cb3156d5cbc6ac9c.862d160f51316fee", [40]),
    "numbered_folders_with_groups": ("486f3b8767802447.192c466d0565ac87", [20]),
}


@pytest.mark.parametrize("layout", READINGS)
def test_a_stored_config_reads_its_data_as_before_even_where_that_was_a_mistake(layout):
    dataset = load_data("data", **EARLIER_DEFAULTS | (getattr(exports, layout)() or {}))
    assert (dataset.digest, [len(x) for x in dataset.decoded.splits.values()]) == READINGS[layout]
