"""Says what has changed about a cluster's workers, and why any are missing."""

import time
from collections.abc import Callable

from polynas.output.terminal import Terminal
from search.cluster.autoscaler import Complaints
from search.cluster.capacity import Capacity

_SECONDS_BETWEEN_LOOKS = 1


class Announcer:
    def __init__(self, capacity: Capacity, terminal: Terminal) -> None:
        self._capacity, self._terminal = capacity, terminal
        self._said, self._complaints = "", Complaints()
        self.update()

    def update(self) -> None:
        if self._said != (line := f"Workers: {self._capacity}"):
            self._terminal.say(line)
            self._said = line
        for complaint in self._complaints.new() if self._capacity.is_waiting else ():
            self._terminal.warn(f"The autoscaler says: {complaint}")
            self._terminal.say(f"It goes on trying. Its log is {self._complaints.log}.")

    def update_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            self.update()
