from search.views.outcome import seed_means_table
from tests.search.simulation import Simulation, in_turn


def test_seeds_are_averaged():
    train = {"lr": {"values": [0.1, 0.2]}, "seed": {"values": [0, 1]}}
    search = Simulation("grid", model={"widths": [4]}, train=train)
    search.run(in_turn(0.5, 0.7, 0.9, "diverged"))
    columns = [list(column.cells) for column in seed_means_table(search.records).columns]
    assert columns == [["0.1", "0.2"], ["60.0 ± 14.1%", "90.0%"], ["2 of 2", "1 of 2"]]
