import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from polynas_cli import main
from tests.helpers import Outcome, train_in_process

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks here are too small to gain from more


def pytest_collection_modifyitems(items):
    """Files that are slow throughout go first, so that the processes finish together."""
    quick = {each.path for each in items if not each.get_closest_marker("slow")}
    items.sort(key=lambda each: each.path in quick)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # benchmarks/gpu.sh brings one with the digits, to machines without scikit-learn.
        own = tmp_path_factory.getbasetemp()
        shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
        cache = os.environ.get("POLYNAS_TEST_CACHE") or shared / "cache"
        patch.setenv("POLYNAS_CACHE", str(cache))
        patch.setenv("RAY_ADDRESS", "local")  # never a cluster that the developer has running
        patch.setenv("RAY_worker_niceness", "0")  # or the other tests would starve them
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["polynas", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def in_process(monkeypatch):
    """Searches and finalizes train in this process, with no Ray."""
    train_in_process(monkeypatch)


@pytest.fixture
def real_data():
    """Finds an unpacked public data set under $POLYNAS_TEST_DATA."""

    def find(name):
        folder = Path(os.environ.get("POLYNAS_TEST_DATA", "-")) / name
        if not folder.is_dir():
            pytest.skip(f"set POLYNAS_TEST_DATA to a folder that holds {name}")
        return folder

    return find
