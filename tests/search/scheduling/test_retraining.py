import pytest

from polynas import InputError
from search.scheduling.retraining import choose_models, spread_of
from search.study.settings import pareto_front, settings_of
from tests.search.simulation import Simulation, in_turn


def test_finalize_takes_the_most_accurate_then_spreads_over_the_costs():
    widths = {"values": [[4], [5], [6], [16], [60], [64]]}
    search = Simulation("grid", model={"widths": widths}).run()
    front = pareto_front(settings_of(search.records), search.space.goals)
    for count, expected in ((0, []), (1, [64]), (3, [64, 16, 4]), (9, [64, 60, 16, 6, 5, 4])):
        chosen = spread_of(front, count, search.space.goals)
        assert [each.candidate.config.model.widths[0] for each in chosen] == expected


def test_finalize_takes_named_trials_on_or_off_the_front_once_and_adds_the_baselines():
    reference = {"name": "reference", "model": {"widths": [8]}}
    search = Simulation(
        "grid", model={"widths": {"values": [[4], [5], [6]]}}, baselines=[reference]
    )
    search.run(in_turn(0.5, 0.7, 0.6, 0.9))

    def chosen(count, *trials):
        return [x.number for x in choose_models(search.records, search.space.goals, count, trials)]

    assert (chosen(1), chosen(0, 2), chosen(1, 2, 3, 2, 0)) == ([3, 0], [2, 0], [2, 3, 0])
    with pytest.raises(InputError, match="--trial 4: this search has trials 0 to 3"):
        chosen(0, 4)
