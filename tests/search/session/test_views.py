import csv
from pathlib import Path

import pytest

from search.cluster.connection import Cluster
from search.output.terminal import Terminal
from search.session.wiring import run_session
from search.study.folder import RunFolder
from tests.search.simulation import Simulation
from workers.storage import bundle_name, checkpoint_name


@pytest.mark.slow
def test_only_fronts_and_baselines_keep_their_models():
    wide = {"name": "=1+1", "model": {"widths": [64], "phi": "ibn"}}
    search, folder = Simulation("grid", baselines=[wide]), RunFolder(Path("run"))

    def train(record):
        for name in (f"{bundle_name(record.number)}/weights", checkpoint_name(record.number)):
            (folder.path / name).parent.mkdir(parents=True)
        # The smallest networks are the best, and IBN beats what could be encrypted.
        costs = record.candidate.costs
        return 1 / costs.params + (0 if costs.he_compatible else 0.1)

    search.run(train)
    run_session(
        search.scheduler, search.space, search.store, folder, Cluster(None, None), Terminal(), None
    )
    assert sorted(path.name for path in Path("run/models").iterdir()) == ["0", "1", "2"]
    assert not list(Path("run/checkpoints").iterdir())
    baseline, best, *_ = csv.DictReader(folder.table.read_text().splitlines())
    assert (baseline["baseline"], baseline["on_front"]) == ("'=1+1", "false")
    assert (best["on_front"], best["model.he"], best["model.blocks"]) == ("true", "false", "1")
