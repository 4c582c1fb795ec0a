"""Seating under a simulated Ray, which takes its steps in any order."""

import random
from collections import Counter

import pytest

from search.scheduling.seating import Seating
from tests.search.test_coordinator import Simulation
from workers.results import Gpu

TRIALS = 16


class Gpus:
    smallest_share = 0.25

    def __init__(self, count, shares):
        self.all = [Gpu("node", "10.0.0.1", str(each)) for each in range(count)]
        self._shares = shares

    def share_of(self, candidate):
        return self._shares[candidate.config.model.blocks[0] % len(self._shares)]

    def room(self, held_idle=0):
        return len(self.all) - held_idle

    def has_room_beside(self, gpus):
        return len(self.all) > len(gpus)


def search_on(gpus, fails, seed):
    """`fails(trial, gpu)` says whether it does. Return the trials' statuses, and the warnings."""
    run, warnings, rng = Simulation(trials=TRIALS), [], random.Random(seed)
    seating = Seating(run.coordinator, gpus, warnings.append)
    for step in range(20_000):
        seating.admit(str(step))
        if not seating.seats:
            return Counter(each.status for each in run.records), warnings
        name, seat = rng.choice(list(seating.seats.items()))
        if not seat.gpus:
            seats = seating.seats.values()
            taken = {gpu: sum(x.share for x in seats if gpu in x.gpus) for gpu in gpus.all}
            if free := [gpu for gpu in gpus.all if taken[gpu] + seat.share <= 1]:
                seating.arrived(name, free[:1])
        elif seat.is_idle:
            if seating.may_leave(name):
                del seating.seats[name]
        elif fails(seat.record.number, min(seat.gpus)):
            seating.failed(name, {"status": "failed", "history": [], "error": "ECC"}, seat.gpus)
        else:
            history = [{"epoch": 1, "val_accuracy": 0.5, "seconds": 1.0}]
            assert seating.reported(name, {"status": "complete", "history": history, "error": None})
            del seating.seats[name]
    pytest.fail(f"it is stuck, with {seating.seats}")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shares", [(1,), (0.25, 1, 0.5)])
@pytest.mark.parametrize("count", [2, 8])
def test_a_broken_gpu_costs_no_trial_and_a_broken_config_only_itself(count, shares, seed):
    gpus = Gpus(count, shares)
    statuses, warnings = search_on(gpus, lambda n, gpu: gpu.number == "0" or n == 5, seed)
    assert statuses == {"complete": TRIALS - 1, "failed": 1}
    assert [each[:5] for each in warnings if "set aside" in each] == ["GPU 0"]


def test_with_one_gpu_a_failure_is_final():
    statuses, warnings = search_on(Gpus(1, (0.25, 1)), lambda n, _: n in (2, 3), 0)
    assert (statuses, warnings) == ({"complete": TRIALS - 2, "failed": 2}, [])
