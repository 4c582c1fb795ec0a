from search.views.progress import Progress
from tests.search.simulation import Simulation


def headline_after(search, trials):
    progress = Progress(search.scheduler.deadline)
    search.on_change = lambda _: progress.show(search.records, [], search.scheduler.unstarted)
    search.run(until=lambda: search.statuses.count("complete") == trials)
    return progress.headline()


def test_progress_counts_trials_and_estimates_the_time_left():
    assert headline_after(Simulation(trials=4), 2).startswith("2/4 trials, about ")


def test_under_a_time_limit_alone_progress_has_no_total():
    search = Simulation(trials=None, search={"sampler": "random", "time": "1h"})
    assert headline_after(search, 1) == "1 trial, about 60 min left"


def test_no_time_is_left_after_the_last_trial_whatever_the_limit():
    search = Simulation(trials=3, search={"sampler": "random", "time": "1h"})
    assert headline_after(search, 3) == "3/3 trials"
