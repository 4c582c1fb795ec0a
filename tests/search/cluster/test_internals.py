"""Other libraries' private names are used in one file for each, and are still where they were."""

import re

import pytest

from search.cluster import ray_internals, tune_internals
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "patches",
    [
        ray_internals.discreet_connecting,
        ray_internals.on_loopback_only,
        tune_internals.surviving_memory_kills,
        tune_internals.inheriting_environment,
    ],
)
def test_what_we_patch_exists(patches):
    with patches() as nothing:  # `patch.object` refuses a name that is gone
        assert nothing is None


def test_what_we_override_exists():
    ours = tune_internals.SteppedController
    overrides = [name for name in vars(ours) if re.fullmatch(r"_[a-z_]+[a-z]", name)]
    assert overrides and all(hasattr(ours.__base__, name) for name in overrides)


def test_no_other_file_reaches_inside_ray_or_optuna():
    private = r"(ray|optuna)\.[\w.]*\b_\w|patch\.object|\._(study_id|suggest)\b|study\._storage"
    files = (x for name in ("search", "workers") for x in (ROOT / name).rglob("*.py"))
    found = {each.stem for each in files if re.search(private, each.read_text())}
    assert found == {"ray_internals", "tune_internals", "optuna_internals"}
