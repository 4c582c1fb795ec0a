import time

import pytest

from search.study.settings import pareto_front, settings_of, trial_numbers
from tests.search.simulation import DISTINCT, RATES, Simulation, in_turn


def test_baselines_go_first_are_not_counted_and_are_not_drawn_again():
    inside = {"name": "inside", "model": {"widths": [8], "blocks": 1, "phi": "batch"}}
    search = Simulation(trials=3, baselines=[inside]).run()
    assert [each.candidate.baseline for each in search.records] == ["inside", None, None, None]
    assert len(Simulation(baselines=[inside]).run().records) == DISTINCT


def test_a_hopeless_trial_is_stopped_after_a_restart_too_and_a_baseline_never():
    baselines = [{"name": "a", "model": {"widths": [8]}}]
    for trials in (3, 5):
        search = Simulation(trials=trials, baselines=baselines, **RATES)
        search.run(in_turn(0.3, 0.9, 0.91, 0.9, 0.3, 0.95), by_epoch=True)
    assert search.statuses == [*["complete"] * 4, "stopped", "complete"]
    assert (len(search.records[4].history), search.records[4].is_paused) == (2, False)
    assert 4 not in trial_numbers(pareto_front(settings_of(search.records), search.space.goals))


@pytest.mark.parametrize("settings", [{"sampler": "grid"}, {"early_stopping": "off"}])
def test_stopping_is_off_for_a_grid_and_on_request(settings):
    train = {"epochs": 10, "seed": {"min": 0, "max": 9}}
    search = Simulation(trials=4, search=settings, **RATES | {"train": train})
    assert search.run(in_turn(0.9, 0.9, 0.9, 0.3), by_epoch=True).statuses == ["complete"] * 4


def promoting(trials=12, baselines=(), **settings):
    settings = {"min_epochs": 2, **settings}
    return Simulation(trials=trials, search=settings, baselines=list(baselines), **RATES)


def by_rate(record):
    return 0.9 - abs(record.candidate.config.train.lr - 0.3)


def assert_the_best_draw_is_finished(search):
    [winner] = pareto_front(settings_of(search.records), search.space.goals)
    assert len(winner.first.history) == 10
    assert by_rate(winner) > max(map(by_rate, search.records)) - 0.02


@pytest.mark.parametrize(("sampler", "at_once"), [("auto", 1), ("auto", 4), ("tpe", 2)])
def test_promotion_finishes_the_best_and_leaves_the_rest_at_a_rung(sampler, at_once):
    search = promoting(sampler=sampler).run(by_rate, at_once, by_epoch=True)
    assert_the_best_draw_is_finished(search)
    assert len(search.records) == 12
    assert {len(each.history) for each in search.records} <= {2, 4, 10}
    assert sum(len(each.history) for each in search.records) < 12 * 10 * 0.6
    assert promoting(sampler=sampler).run(by_rate, by_epoch=True).changes == []


@pytest.mark.parametrize(("sampler", "trials"), [("auto", 6), ("grid", 100)])
def test_an_ended_search_stays_so_until_its_budget_grows(sampler, trials, monkeypatch):
    def launch(trials):
        train = {"epochs": 10, "lr": {"values": [0.9, 0.6, 0.3, 0.8, 0.7, 0.35, 0.95]}}
        settings = {"sampler": sampler, "min_epochs": 2}
        search = Simulation(trials=trials, search=settings, **RATES | {"train": train})
        return search.run(by_rate, by_epoch=True)

    assert any(each.is_paused for each in launch(trials).records)
    monkeypatch.setattr("search.strategy.sampler._LAST_CHANCE", 0)  # now it would promote them all
    assert launch(trials).changes == []
    assert launch(trials + 1).statuses == ["complete"] * 7


@pytest.mark.parametrize("trials", [1, 2])
def test_with_too_few_draws_to_learn_from_the_best_is_still_finished(trials):
    assert_the_best_draw_is_finished(promoting(trials).run(by_rate, by_epoch=True))


def test_a_trial_that_is_promoted_at_its_rung_keeps_its_worker():
    search = promoting(1).run(by_rate, by_epoch=True)
    assert (search.starts[0], {each.status for each in search.changes}) == (
        1,
        {"running", "complete"},
    )


def test_a_grid_is_promoted_too_and_a_baseline_is_never_paused():
    train = {"epochs": 10, "lr": {"values": [0.9, 0.6, 0.3, 0.8]}}
    baseline = {"name": "b", "model": {"widths": [8]}, "train": {"lr": 0.95}}
    tree = {"model": {"widths": [4]}, "train": train, "baselines": [baseline]}
    search = Simulation(search={"sampler": "grid", "min_epochs": 1}, **tree)
    search.run(by_rate, by_epoch=True)
    assert [search.statuses[each] for each in (0, 1, 3)] == ["complete", "stopped", "complete"]


def test_a_training_no_longer_than_min_epochs_is_never_paused():
    search = promoting(3, min_epochs=10).run(by_rate, by_epoch=True)
    assert search.statuses == ["complete"] * 3


def test_paused_trials_are_bounded_and_the_best_is_not_among_those_given_up():
    search, counts = promoting(20, max_paused=2), []
    search.on_change = lambda _: counts.append(sum(each.is_paused for each in search.records))
    assert_the_best_draw_is_finished(search.run(by_rate, by_epoch=True))
    assert max(counts) <= 2 + 1 and counts[-1] <= 2  # one more until the next plan is made


def test_paused_trials_wait_over_a_restart_and_go_on_once_promotion_is_off():
    first = promoting(6)
    first.run(by_rate, by_epoch=True, until=lambda: first.statuses.count("stopped") == 5)
    second = promoting(6).run(by_rate, by_epoch=True)
    assert_the_best_draw_is_finished(second)
    assert any(each.is_paused for each in second.records)
    third = promoting(6, min_epochs=None, early_stopping=False).run(by_rate, by_epoch=True)
    assert third.statuses == ["complete"] * 6


@pytest.mark.parametrize(("seconds", "at_once"), [(15, 1), (60, 1), (30, 4)])
def test_with_a_time_budget_it_ends_by_itself_with_the_best_finished(seconds, at_once, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    search = promoting(None, time=seconds)
    search.on_epoch = lambda _: now.insert(0, now[0] + 1 / at_once)
    assert_the_best_draw_is_finished(search.run(by_rate, at_once, by_epoch=True))
    assert seconds - 12 < now[0] < seconds
    assert {len(each.history) for each in search.records} <= {2, 4, 10}


def test_a_lower_bound_frees_the_checkpoints_of_a_search_that_has_ended():
    assert sum(each.is_paused for each in promoting().run(by_rate, by_epoch=True).records) > 3
    assert sum(each.is_paused for each in promoting(max_paused=1).run().records) == 1


def test_a_trial_without_rungs_that_time_cut_short_goes_on_once_among_promoted_ones():
    def launch():
        tree = {"model": {"widths": [4]}, "train": {"epochs": {"values": [12, 3]}}}
        return Simulation(search={"sampler": "grid", "min_epochs": 3, "max_paused": 0}, **tree)

    first = launch()
    first.run(
        lambda _: 0.9,
        2,
        by_epoch=True,
        until=lambda: len(first.records) == 2 and first.records[1].history,
    )
    report = {
        "status": "stopped",
        "history": list(first.records[1].history),
        "error": None,
        "paused": True,
    }
    assert first.store.update(1, report).is_paused
    second = launch().run(lambda _: 0.9, by_epoch=True)
    assert (second.statuses[1], second.starts[1]) == ("complete", 1)


def test_baselines_outside_the_space_are_no_ground_for_stopping_its_first_trials():
    baselines = [{"name": name, "model": {"widths": [8 + n]}} for n, name in enumerate("abcd")]
    search = Simulation(trials=2, baselines=baselines, **RATES | {"model": {"widths": [16]}})
    search.run(in_turn(0.9, 0.91, 0.9, 0.3, 0.89, 0.88), at_once=2, by_epoch=True)
    assert search.statuses == ["complete"] * 6
