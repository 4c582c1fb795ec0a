from search.space.space import Space
from search.study.records import Record
from search.study.upgrades import upgraded_trial


def test_time_spent_on_compiling_is_not_expected_again():
    space = Space.load({"data": "digits", "base": "polynas-tiny", "train": {"epochs": 120}})
    epochs = [{"epoch": n, "val_accuracy": 0.5, "seconds": 1.0} for n in range(1, 17)]
    epochs[2] |= {"seconds": 105.0, "setup_seconds": 104.0}
    curve = Record(0, space.candidate_at({}), 0, {}, history=tuple(epochs)).curve()
    assert (curve.seconds, curve.seconds_left) == (120, 104)


def test_release_1_marked_a_paused_trial_by_its_error():
    for error, is_paused in (("out of time", True), (None, False)):
        upgraded = upgraded_trial({"config": {"data": {}}, "report": {"error": error}})
        assert upgraded["report"]["paused"] is is_paused
