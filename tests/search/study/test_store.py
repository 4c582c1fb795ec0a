import optuna
import pytest

from polynas import InputError
from search.study.settings import pareto_front, settings_of
from tests.search.simulation import Simulation, larger_is_better


def test_the_database_is_an_ordinary_optuna_study_with_the_same_front():
    search = Simulation(trials=10)
    search.run(lambda record: larger_is_better(record) if record.number else "diverged")
    study = optuna.load_study(study_name="search", storage="sqlite:///study.db")
    front = pareto_front(settings_of(search.records), search.space.goals)
    assert study.trials[0].state.name == "FAIL"
    assert {each.number for each in study.best_trials} == {each.number for each in front}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": {"epochs": 3}}, "train.epochs: was not set, now 3"),
        ({"objectives": ["val_accuracy"]}, "objectives: was"),
        ({"digest": "another"}, "on other data"),
    ],
)
def test_a_changed_search_is_refused_with_the_difference(change, message):
    Simulation(trials=1).run()
    with pytest.raises(InputError, match=message):
        Simulation(**change)
