import statistics
from pathlib import Path

import optuna
import pytest

from search.space.dimensions import all_points
from tests.search.simulation import DISTINCT, MODEL, RATES, Simulation

SAMPLERS = ["auto", "tpe", "nsga2", "gp", "random", "grid"]


@pytest.mark.parametrize(
    "sampler", [s if s != "gp" else pytest.param(s, marks=pytest.mark.slow) for s in SAMPLERS]
)
def test_a_sampler_exhausts_a_space_across_a_restart_with_no_duplicate_or_violation(sampler):
    limit = {"constraints": {"params": {"max": 4000}}}
    assert len(Simulation(sampler, trials=5, **limit).run(at_once=2).records) == 5
    search = Simulation(sampler, **limit).run(at_once=2)
    everything = map(search.space.candidate_at, all_points(search.space.template))
    feasible = {each.config.identity for each in everything if each.costs.params <= 4000}
    assert 5 < len(feasible) < DISTINCT
    assert sorted(search.identities) == sorted(feasible)
    assert "is exhausted" in search.scheduler.exhaustion


@pytest.mark.parametrize(
    "sampler", ["auto", "tpe", "nsga2", pytest.param("gp", marks=pytest.mark.slow)]
)
def test_a_sampler_learns_from_results_also_those_before_a_restart(sampler):
    keys = ("momentum", "label_smoothing", "weight_decay", "warmup_epochs")

    def distance(record):
        return sum(abs(getattr(record.candidate.config.train, key) - 0.3) for key in keys) / 4

    def search(trials):
        tree = {"model": {"widths": [4]}, "train": {key: {"min": 0, "max": 0.9} for key in keys}}
        simulation = Simulation(sampler, trials, objectives=["val_accuracy"], **tree)
        return simulation.run(lambda record: 1 - distance(record)).records

    first = 80 if sampler == "nsga2" else 20
    search(first)
    # The better half, since a GP spends draws on the corners. At random it is 0.19 ± 0.03.
    later = sorted(map(distance, search(first + 10)[first:]))
    assert statistics.mean(later[:5]) < 0.13


@pytest.mark.parametrize("sampler", ["auto", "random"])
def test_a_tight_budget_in_a_continuous_space_is_still_met(sampler):
    model = {
        "widths": [{"min": 2, "max": 400}] * 2,
        "blocks": 1,
        "dropblock": {"min": 0, "max": 0.5},
    }
    search = Simulation(sampler, 3, model=model, constraints={"params": {"max": 300}}).run()
    assert len(search.records) == 3


def test_a_warm_start_guides_the_first_trials_of_a_changed_space_and_adds_no_rows():
    def rates(search, best):
        search.run(lambda record: best - abs(record.candidate.config.train.lr - 0.3) / 2)
        return [each.candidate.config.train.lr for each in search.records]

    earlier = Simulation(trials=20, **RATES)
    rates(earlier, 0.5)
    Path("study.db").rename("earlier.db")
    Path(".search.json").unlink()
    wider = {"model": MODEL, "train": {"lr": {"min": 0.01, "max": 1.5}}}
    search = Simulation("auto", 3, earlier=earlier.records, **wider)
    assert rates(search, 0.9) == pytest.approx([0.3] * 3, abs=0.2)


def test_latency_is_a_cost_like_any_other_and_its_device_is_recorded():
    model = {"widths": {"values": [[4], [256]]}, "blocks": 2}
    search = Simulation("grid", model=model, objectives=["val_accuracy", "latency_ms"]).run()
    small, large = (each.metrics["latency_ms"] for each in search.records)
    assert 0 < small < large  # the large one has 3,000 times the arithmetic
    study = optuna.load_study(study_name="search", storage="sqlite:///study.db")
    assert study.trials[1].values[1] == large
    assert study.user_attrs["polynas"]["latency_device"].startswith("one core of ")
    Path("study.db").rename("earlier.db")
    Path(".search.json").unlink()
    limited = Simulation("grid", model=model, constraints={"latency_ms": {"max": 1e-6}})
    assert limited.run().records == []


@pytest.mark.parametrize(
    ("cost", "tried"),
    [
        ("he_depth", ["0000", "0001", "0011", "0111", "1111"]),
        ("params", ["0000", "0001", "0010", "0100", "1000"]),  # no swap pays, so none is kept
    ],
)
def test_greedy_swaps_from_the_last_module_and_carries_on_after_a_restart(cost, tried):
    swap = {"values": [True, False], "length": 4}
    tree = {
        "data": {"name": "digits", "image_size": 32},
        "model": {"family": "squeezenet", "he": True, "width_scale": 0.25, "swap": swap},
        "objectives": ["val_accuracy", cost],
    }
    Simulation("greedy", trials=2, **tree).run()
    search = Simulation("greedy", **tree).run()
    swaps = [each.candidate.config.model.swap for each in search.records]
    assert ["".join(str(int(x)) for x in each) for each in swaps] == tried
    assert "every module" in search.scheduler.exhaustion


def test_only_what_seal_can_run_is_trained_when_the_space_says_so():
    model = {"he": True, "widths": [4], "blocks": {"min": 9, "max": 12}}
    limit = {"constraints": {"he_runnable": True}}
    Simulation(trials=1, model=model, **limit).run()
    search = Simulation(model=model, **limit).run()
    assert sorted(each.metrics["he_depth"] for each in search.records) == [28, 31]


def test_every_encryptable_trial_has_its_encrypted_costs_whatever_the_goals():
    for record in Simulation(trials=8).run().records:
        assert (record.metrics["he_seconds"] is not None) == record.candidate.costs.he_compatible
