"""An executor that needs no cluster."""

import copy
import time

from polynas.errors import cause_of
from workers.results import Died, Reported


class Cores:
    """A fixed number, one for each trial."""

    smallest_share = 1.0

    def __init__(self, count):
        self._count = count

    def share_of(self, candidate):
        return 1

    def resources(self, share):
        return ({"CPU": share},)

    def room(self, held_idle=0):
        return self._count

    def has_room_beside(self, gpus):
        return True

    def is_present(self, gpu):
        return False


class InProcessExecutor:
    """Its jobs take their epochs in turn, on the calling thread."""

    def __init__(self, devices, storage):
        self.devices, self.storage = devices, storage
        self._seats = {}
        self._spare = []
        self._due = []

    def start(self, seat, job):
        self._seats[seat] = job, self._spare.pop() if self._spare else job.make_runner()
        self.proceed(seat)

    def proceed(self, seat):
        self._due.append(seat)

    def stop(self, seat, *, reuse=True):
        _, runner = self._seats.pop(seat)
        runner.release()
        self._spare += [runner] * reuse

    def events(self, patience):
        if not self._due:
            time.sleep(patience)
            return []
        job, runner = self._seats[seat := self._due.pop(0)]
        try:
            return [(seat, Reported(copy.deepcopy(runner.advance(job))))]
        except Exception as error:
            self.stop(seat, reuse=False)
            return [(seat, Died(cause_of(error)))]
