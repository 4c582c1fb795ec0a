"""Tells a faulty GPU from a faulty config, by how the trial fares on another GPU."""

from collections import Counter
from collections.abc import Callable, Collection

from workers.results import Gpu

_STRIKES = 2  # with no epoch trained between them; one may be chance


class Quarantine:
    def __init__(
        self, has_room_beside: Callable[[Collection[Gpu]], bool], warn: Callable[[str], None]
    ) -> None:
        self._has_room_beside = has_room_beside
        self._warn = warn
        self._failures: dict[int, tuple[frozenset[Gpu], str]] = {}  # that await a second try
        self._strikes: Counter[Gpu] = Counter()

    def avoided_by(self, number: int) -> frozenset[Gpu]:
        """Never so many that the trial would have no place."""
        aside = frozenset(gpu for gpu, strikes in self._strikes.items() if strikes >= _STRIKES)
        failed_on, _ = self._failures.get(number, (frozenset[Gpu](), ""))
        return next(filter(self._has_room_beside, (aside | failed_on, aside)), frozenset())

    def failed(self, number: int, gpus: Collection[Gpu], cause: str) -> bool:
        """Return whether the trial deserves a try elsewhere."""
        if self._failures.pop(number, None):
            return False
        self._failures[number] = (frozenset(gpus), cause)
        if self.avoided_by(number).isdisjoint(gpus):
            del self._failures[number]
        return number in self._failures

    def worked(self, number: int, gpus: Collection[Gpu]) -> None:
        failed_on, cause = self._failures.pop(number, (frozenset[Gpu](), ""))
        for gpu in gpus:
            del self._strikes[gpu]
        for gpu in sorted(failed_on.difference(gpus)):
            self._strikes[gpu] += 1
            # A lost node takes all its trials with it, and leaves nothing to set aside.
            if self._strikes[gpu] == _STRIKES and gpu in self.avoided_by(number):
                self._warn(f"{gpu} is set aside: trials fail there and work elsewhere. {cause}")
