"""Scheduling with the real samplers and database, and simulated training."""

import csv
import statistics
from pathlib import Path

import optuna
import pytest

from polynas import InputError
from search.cluster.connection import Cluster
from search.launch import Launch
from search.output.terminal import Terminal
from search.scheduling.coordinator import Coordinator
from search.scheduling.retraining import choose_models, spread_of
from search.space.dimensions import all_points
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import pareto_front
from search.study.store import Store
from search.views.outcome import seed_means_table
from search.views.progress import Progress
from workers.storage import bundle_name, checkpoint_name

SAMPLERS = ["auto", "tpe", "nsga2", "gp", "random", "grid"]
MODEL = {
    "widths": [8],
    "blocks": {"min": 1, "max": 3},
    "width_scale": {"min": 0.5, "max": 2, "step": 0.25},  # rounds to four distinct widths
    "he": {"values": [False, True]},
    "phi": {"values": ["ibn", "batch"]},  # three of these four combinations are the same
}
DISTINCT = 3 * 4 * 2


class Simulation:
    def __init__(self, sampler="random", trials=100, digest="digest", earlier=(), **tree):
        tree = {"data": "digits", "model": MODEL, "search": {"sampler": sampler}, **tree}
        self.space = Space.load(tree, trials=trials)
        self.store = Store(Database.in_file(Path("study.db").resolve()), self.space, digest)
        self.coordinator = Coordinator(self.space, self.store, lambda record: None, earlier)
        self.records = self.store.records

    def finish(self, record, accuracy=None, status="complete"):
        accuracy = accuracy or 1 - 100 / record.candidate.costs.params
        epoch = {"epoch": 1, "val_accuracy": accuracy, "seconds": 1.0}
        self.coordinator.report(
            record.number, {"status": status, "history": [epoch], "error": None}
        )

    def train(self, record, final, epochs=None):
        """Report a curve that rises to `final`, until it ends or is stopped."""
        history, total = [], record.candidate.config.train.epochs
        for n in range(1, (epochs or total) + 1):
            history.append({"epoch": n, "val_accuracy": final * (n / total) ** 0.1, "seconds": 1})
            report = {"status": "running" if n < total else "complete", "history": history}
            record = self.coordinator.report(record.number, report | {"error": None})
            if record.status != "running":
                break
        return record

    def run(self, at_once=2):
        while batch := [each for _ in range(at_once) if (each := self.coordinator.next_trial())]:
            for record in batch:
                self.finish(record)
        return self

    @property
    def identities(self):
        return [each.candidate.config.identity for each in self.records]


@pytest.mark.parametrize(
    "sampler", [s if s != "gp" else pytest.param(s, marks=pytest.mark.slow) for s in SAMPLERS]
)
def test_a_sampler_exhausts_a_space_across_a_restart_with_no_duplicate_or_violation(sampler):
    limit = {"constraints": {"params": {"max": 4000}}}
    assert len(Simulation(sampler, trials=5, **limit).run().records) == 5
    search = Simulation(sampler, **limit).run()
    everything = map(search.space.candidate_at, all_points(search.space.template))
    feasible = {each.config.identity for each in everything if each.costs.params <= 4000}
    assert 5 < len(feasible) < DISTINCT
    assert sorted(search.identities) == sorted(feasible)
    assert "is exhausted" in search.coordinator.exhaustion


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
        while record := simulation.coordinator.next_trial():
            simulation.finish(record, 1 - distance(record))
        return simulation.records

    first = 80 if sampler == "nsga2" else 20
    search(first)
    # The better half, since a GP spends draws on the corners. At random it is 0.19 ± 0.03.
    later = sorted(map(distance, search(first + 10)[first:]))
    assert statistics.mean(later[:5]) < 0.13


def test_a_tight_budget_in_a_continuous_space_is_still_met():
    model = {
        "widths": [{"min": 2, "max": 400}] * 2,
        "blocks": 1,
        "dropblock": {"min": 0, "max": 0.5},
    }
    search = Simulation(trials=3, model=model, constraints={"params": {"max": 300}}).run()
    assert len(search.records) == 3


def test_baselines_go_first_are_not_counted_and_are_not_drawn_again():
    inside = {"name": "inside", "model": {"widths": [8], "blocks": 1, "phi": "batch"}}
    search = Simulation(trials=3, baselines=[inside]).run()
    assert [each.candidate.baseline for each in search.records] == ["inside", None, None, None]
    assert len(Simulation(baselines=[inside]).run().records) == DISTINCT


def test_trials_left_running_are_reissued_first():
    first = Simulation(trials=3)
    done, left = first.coordinator.next_trial(), first.coordinator.next_trial()
    first.finish(done)
    second = Simulation(trials=3)
    assert second.coordinator.next_trial() == left
    assert second.coordinator.next_trial().number == 2
    assert second.coordinator.next_trial() is None


def test_a_trial_whose_workers_keep_dying_is_given_up():
    search = Simulation(trials=1)
    attempts = 0
    while record := search.coordinator.next_trial():
        attempts += 1
        search.coordinator.worker_died(record.number, "killed", out_of_memory=True)
    assert (attempts, search.records[0].status) == (3, "out_of_memory")


def test_only_failures_in_a_row_stop_a_search():
    search = Simulation()
    for status in ["failed"] * 4 + ["diverged"] + ["failed"] * 4:
        search.finish(search.coordinator.next_trial(), status=status)
    assert search.coordinator.repeated_failure is None
    search.finish(search.coordinator.next_trial(), status="failed")
    assert search.coordinator.repeated_failure.number == 9


def test_what_failed_is_tried_again_last_and_not_for_ever():
    for launch in range(5):
        search = Simulation("grid", trials=2 if launch else 1)
        while record := search.coordinator.next_trial():
            search.finish(record, status="complete" if record.number == 1 else "failed")
    first, second = search.identities[:2]
    assert search.identities == [first, second, first, first]


def test_configs_that_fail_again_do_not_stop_a_search():
    for _ in range(2):
        search = Simulation("grid", trials=12)
        while record := search.coordinator.next_trial():
            is_good = record.number < 12 and record.number % 2
            search.finish(record, status="complete" if is_good else "failed")
    assert (len(search.records), search.coordinator.repeated_failure) == (18, None)


RATES = {"model": {"widths": [4]}, "train": {"epochs": 10, "lr": {"min": 0.01, "max": 1}}}


def test_a_hopeless_trial_is_stopped_after_a_restart_too_and_a_baseline_never():
    baselines = [{"name": name, "model": {"widths": [8 + n]}} for n, name in enumerate("abcd")]
    search = Simulation(baselines=baselines, **RATES | {"model": {"widths": [16]}})
    ends = [search.train(search.coordinator.next_trial(), x) for x in (0.9, 0.91, 0.9, 0.3)]
    assert [each.status for each in ends] == ["complete"] * 4
    search = Simulation(baselines=baselines, **RATES | {"model": {"widths": [16]}})
    hopeless, good = (search.train(search.coordinator.next_trial(), x) for x in (0.3, 0.95))
    assert (hopeless.status, len(hopeless.history), good.status) == ("stopped", 3, "complete")
    assert hopeless not in pareto_front(search.records, search.space.goals)


@pytest.mark.parametrize("settings", [{"sampler": "grid"}, {"early_stopping": "off"}])
def test_stopping_is_off_for_a_grid_and_on_request(settings):
    search = Simulation(
        search=settings, **RATES | {"train": {"epochs": 10, "seed": {"min": 0, "max": 9}}}
    )
    ends = [search.train(search.coordinator.next_trial(), x) for x in (0.9, 0.9, 0.9, 0.3)]
    assert ends[-1].status == "complete"


def test_the_clock_runs_over_launches_and_a_larger_budget_continues_what_it_cut_short():
    def launch(time):
        return Simulation(trials=None, search={"time": time}, **RATES)

    search = launch("1h")
    search.train(search.coordinator.next_trial(), 0.9, epochs=3)
    search.store.note_seconds(3600)
    search = launch("60 min")
    assert not search.coordinator.has_work()
    search.coordinator.close()
    assert search.records[0].status == "stopped"
    resumed = launch("1h30m").coordinator.next_trial()
    assert (resumed.number, resumed.status, len(resumed.history)) == (0, "running", 3)


def test_a_warm_start_guides_the_first_trials_of_a_changed_space_and_adds_no_rows():
    def rates(search, best):
        while record := search.coordinator.next_trial():
            search.finish(record, best - abs(record.candidate.config.train.lr - 0.3) / 2)
        return [each.candidate.config.train.lr for each in search.records]

    earlier = Simulation(trials=20, **RATES)
    rates(earlier, 0.5)
    Path("study.db").rename("earlier.db")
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
    limited = Simulation("grid", model=model, constraints={"latency_ms": {"max": 1e-6}})
    assert limited.coordinator.next_trial() is None


def test_finalize_takes_the_most_accurate_then_spreads_over_the_costs():
    widths = {"values": [[4], [5], [6], [16], [60], [64]]}
    search = Simulation("grid", model={"widths": widths}).run()
    front = pareto_front(search.records, search.space.goals)
    for count, expected in ((0, []), (1, [64]), (3, [64, 16, 4]), (9, [64, 60, 16, 6, 5, 4])):
        chosen = spread_of(front, count, search.space.goals)
        assert [each.candidate.config.model.widths[0] for each in chosen] == expected


def test_finalize_takes_named_trials_on_or_off_the_front_once_and_adds_the_baselines():
    reference = {"name": "reference", "model": {"widths": [8]}}
    search = Simulation(
        "grid", model={"widths": {"values": [[4], [5], [6]]}}, baselines=[reference]
    )
    for accuracy in (0.5, 0.7, 0.6, 0.9):
        search.finish(search.coordinator.next_trial(), accuracy)

    def chosen(count, *trials):
        return [x.number for x in choose_models(search.records, search.space.goals, count, trials)]

    assert (chosen(1), chosen(0, 2), chosen(1, 2, 3, 2, 0)) == ([3, 0], [2, 0], [2, 3, 0])
    with pytest.raises(InputError, match="--trial 4: this search has trials 0 to 3"):
        chosen(0, 4)


def test_the_database_is_an_ordinary_optuna_study_with_the_same_front():
    search = Simulation(trials=10)
    search.finish(search.coordinator.next_trial(), 0.999, status="diverged")
    search.run()
    study = optuna.load_study(study_name="search", storage="sqlite:///study.db")
    front = pareto_front(search.records, search.space.goals)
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


@pytest.mark.slow
def test_only_fronts_and_baselines_keep_their_models():
    wide = {"name": "=1+1", "model": {"widths": [64], "phi": "ibn"}}
    search, folder = Simulation("grid", baselines=[wide]), RunFolder(Path("run"))
    while record := search.coordinator.next_trial():
        for name in (f"{bundle_name(record.number)}/weights", checkpoint_name(record.number)):
            (folder.path / name).parent.mkdir(parents=True)
        # The smallest networks are the best, and IBN beats what could be encrypted.
        costs = record.candidate.costs
        search.finish(record, 1 / costs.params + (0 if costs.he_compatible else 0.1))
    launch = Launch(search.space, search.store, folder, Terminal(), earlier=(), started=0)
    launch.run(Cluster(None, None), "sqlite:///mlflow.db")
    assert sorted(path.name for path in Path("run/models").iterdir()) == ["0", "1", "2"]
    assert not list(Path("run/checkpoints").iterdir())
    baseline, best, *_ = csv.DictReader(folder.table.read_text().splitlines())
    assert (baseline["baseline"], baseline["on_front"]) == ("'=1+1", "false")
    assert (best["on_front"], best["model.he"], best["model.blocks"]) == ("true", "false", "1")


def test_a_folder_has_one_driver_and_is_never_someone_elses():
    folder = RunFolder.choose(None, "../a b")
    assert folder.path == Path("runs/a-b").resolve()
    with folder.locked(), pytest.raises(InputError, match="another search"), folder.locked():
        pass
    (folder.path / "models").mkdir()
    with pytest.raises(InputError, match="would replace its models"):
        folder.require_ours()


def test_progress_counts_trials_and_estimates_the_time_left():
    search, progress = Simulation(trials=4), Progress()
    for _ in range(2):
        record = search.coordinator.next_trial()
        progress.show(search.records, [], search.coordinator.unstarted)
        search.finish(record)
        progress.show(search.records, [], search.coordinator.unstarted)
    assert progress.headline().startswith("2/4 trials, about ")


def test_under_a_time_limit_alone_progress_has_no_total():
    search = Simulation(trials=None, search={"sampler": "random", "time": "1h"})
    search.finish(search.coordinator.next_trial())
    progress = Progress(search.coordinator.deadline)
    progress.show(search.records, [], search.coordinator.unstarted)
    assert progress.headline() == "1 trial, about 60 min left"


def test_seeds_are_averaged():
    train = {"lr": {"values": [0.1, 0.2]}, "seed": {"values": [0, 1]}}
    search = Simulation("grid", model={"widths": [4]}, train=train)
    for accuracy, status in (
        (0.5, "complete"),
        (0.7, "complete"),
        (0.9, "complete"),
        (1, "diverged"),
    ):
        search.finish(search.coordinator.next_trial(), accuracy, status)
    columns = [list(column.cells) for column in seed_means_table(search.records).columns]
    assert columns == [["0.1", "0.2"], ["0.600 ± 0.141", "0.900"], ["2 of 2", "1 of 2"]]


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
    assert "every module" in search.coordinator.exhaustion


def test_only_what_seal_can_run_is_trained_when_the_space_says_so():
    model = {"he": True, "widths": [4], "blocks": {"min": 7, "max": 10}}
    limit = {"constraints": {"he_runnable": True}}
    Simulation(trials=1, model=model, **limit).run()
    search = Simulation(model=model, **limit).run()
    assert sorted(each.metrics["he_depth"] for each in search.records) == [22, 25]


def test_every_encryptable_trial_has_its_encrypted_costs_whatever_the_goals():
    for record in Simulation(trials=8).run().records:
        assert (record.metrics["he_seconds"] is not None) == record.candidate.costs.he_compatible
