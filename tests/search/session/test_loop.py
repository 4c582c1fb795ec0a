import time
from functools import partial

from search.study.settings import pareto_front, settings_of
from tests.search.simulation import RATES, Simulation, in_turn
from workers.results import Died


def test_trials_left_running_go_on_first():
    first = Simulation(trials=3, **RATES)
    first.run(by_epoch=True, until=lambda: len(first.records) == 2 and first.records[1].history)
    assert first.statuses == ["complete", "running"]
    second = Simulation(trials=3, **RATES).run(by_epoch=True)
    assert (list(second.starts), second.statuses) == ([1, 2], ["complete"] * 3)
    assert len(second.changes[0].history) == 2


def test_a_trial_whose_workers_keep_dying_is_given_up():
    search = Simulation(trials=1).run(lambda _: 1 / 0)
    assert (search.starts[0], search.statuses) == (3, ["failed"])
    assert "died 3 times: division by zero" in search.records[0].error


def test_deaths_for_lack_of_memory_are_called_that(monkeypatch):
    monkeypatch.setattr("tests.search.in_process.Died", partial(Died, out_of_memory=True))
    assert Simulation(trials=1).run(lambda _: 1 / 0).statuses == ["out_of_memory"]


def test_a_trial_outlives_any_number_of_deaths_if_it_trains_between_them():
    lives = iter([0.9, None] * 10)
    search = Simulation(trials=1, **RATES).run(lambda _: next(lives) + 0, by_epoch=True)
    assert (search.starts[0], search.statuses) == (10, ["complete"])


def test_only_failures_in_a_row_stop_a_search():
    search = Simulation().run(in_turn(*["failed"] * 4, "diverged", *["failed"] * 9))
    assert (search.session.faults.repeated_failure.number, len(search.records)) == (9, 10)


def test_what_failed_is_tried_again_last_and_not_for_ever():
    for launch in range(5):
        search = Simulation("grid", trials=2 if launch else 1)
        search.run(lambda record: 0.9 if record.number == 1 else "failed")
    first, second = search.identities[:2]
    assert search.identities == [first, second, first, first]


def test_configs_that_fail_again_do_not_stop_a_search():
    for _ in range(2):
        search = Simulation("grid", trials=12)
        search.run(lambda record: 0.9 if record.number < 12 and record.number % 2 else "failed")
    assert (len(search.records), search.session.faults.repeated_failure) == (18, None)


def test_the_clock_runs_over_launches_and_a_larger_budget_continues_what_it_cut_short():
    def launch(limit):
        return Simulation(trials=None, search={"time": limit}, **RATES)

    search = launch("1h")
    search.run(by_epoch=True, until=lambda: search.records and len(search.records[0].history) == 3)
    search.store.note_time(time.monotonic() + 3600)
    search = launch("60 min").run()
    assert (search.statuses, search.starts) == (["stopped"], {})
    search = launch("1h30m")
    [resumed] = search.run(by_epoch=True, until=lambda: len(search.changes) >= 2).records
    assert (resumed.status, len(resumed.history)) == ("running", 4)


def test_a_trial_below_a_least_accuracy_stays_off_the_front():
    search = Simulation("grid", trials=3, constraints={"val_accuracy": {"min": 0.6}})
    search.run(in_turn(0.5, 0.55, 0.7))
    settings = settings_of(search.records)
    assert pareto_front(settings[:2], search.space.goals) == []
    assert pareto_front(settings, search.space.goals) == settings[2:]


def test_of_equals_the_cheapest_leads_so_that_finalize_and_export_agree():
    model = {"blocks": 1, "widths": [{"values": [16, 4, 8]}]}
    search = Simulation("grid", model=model, objectives=["val_accuracy"]).run(lambda _: 0.9)
    assert [
        each.number for each in pareto_front(settings_of(search.records), search.space.goals)
    ] == [1, 2, 0]
