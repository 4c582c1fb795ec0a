"""A session under a simulated Ray, which takes its steps in any order."""

import random
import time
from collections import Counter

import pytest

from search.session.seating import Seating
from tests.search.simulation import Simulation
from workers.results import Arrived, FailedOnGpu, Gpu, Reported

TRIALS = 16


class Gpus:
    smallest_share = 0.25

    def __init__(self, count, shares):
        self.all = [Gpu("node", "10.0.0.1", str(each)) for each in range(count)]
        self._shares = shares

    def share_of(self, candidate):
        return self._shares[candidate.config.model.blocks[0] % len(self._shares)]

    def resources(self, share):
        return ({"GPU": share},)

    def room(self, held_idle=0):
        return len(self.all) - held_idle

    def is_present(self, gpu):
        return gpu in self.all

    def has_room_beside(self, gpus):
        return len(self.all) > len(gpus)


class AnyOrder:
    """An executor on `gpus`. `fails(trial, gpu)` says whether it does."""

    def __init__(self, gpus, fails, seed):
        self.devices, self._fails, self._rng = gpus, fails, random.Random(seed)
        self._jobs, self._places, self._due, self._turns = {}, {}, [], 0

    def start(self, seat, job):
        self._jobs[seat] = job
        self.proceed(seat)

    def proceed(self, seat):
        self._due.append(seat)

    def stop(self, seat, reuse=True):
        del self._jobs[seat], self._places[seat]

    def events(self, patience):
        if patience < 0.1:  # so that only the seed decides the order
            time.sleep(0.001)
            return []
        self._turns += 1
        assert self._turns < 20_000, f"it is stuck, with {self._places}"
        if not self._due or (event := self._step(seat := self._rng.choice(self._due))) is None:
            return []
        self._due.remove(seat)
        return [(seat, event)]

    def _step(self, seat):
        job = self._jobs[seat]
        if (gpu := self._places.get(seat)) is None:
            for gpu in self.devices.all:
                there = [job, *(self._jobs[x] for x, at in self._places.items() if at == gpu)]
                if sum(each.resources[0]["GPU"] for each in there) <= 1:
                    self._places[seat] = gpu
                    return Arrived([gpu])
            return None
        if self._fails(job.number, gpu):
            return FailedOnGpu({"status": "failed", "history": [], "error": "ECC"}, [gpu])
        return Reported(job.make_runner().advance(job))


def search_on(gpus, fails, seed):
    """Return the trials' statuses, and the warnings."""
    search = Simulation(trials=TRIALS).run(on=AnyOrder(gpus, fails, seed))
    return Counter(search.statuses), search.warnings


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


def test_with_every_gpu_broken_the_search_stops_and_says_why():
    search = Simulation(trials=TRIALS).run(on=AnyOrder(Gpus(2, (1,)), lambda *_: True, 0))
    assert (search.session.faults.repeated_failure.error, len(search.records) < 10) == ("ECC", True)


def test_an_idle_seat_leaves_with_its_node():
    gpus, records = Gpus(4, (1,)), Simulation(trials=2).run().records
    seating = Seating(gpus, print)
    seating.quarantine.failed(0, gpus.all[:1], "ECC")
    idle, busy = map(seating.admit, records)
    idle.gpus, busy.gpus = frozenset(gpus.all[:1]), frozenset(gpus.all[1:2])
    assert seating.needless(bool) == []
    del gpus.all[0]
    assert seating.needless(bool) == [idle]
