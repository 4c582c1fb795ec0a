"""The public keys of a bounded number of clients, in memory."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from polynas.he.runtime.engine import Key
from polynas.he.runtime.evaluation import Keys

# A client keeps its place for this long between requests, or a crowd would only swap keys.
GRACE_SECONDS = 10.0


class Holder(NamedTuple):
    client: str | None  # whose token it is. None if all share one, or need none.
    key_id: str


class FullError(Exception):
    """Every place is in use."""


@dataclass
class _Holding:
    keys: dict[int | None, Key] = field(default_factory=dict)
    requests: int = 0
    last_used: float = 0


class KeyStore:
    """For one thread, the event loop's. A client that was dropped sends its keys again."""

    def __init__(self, steps: Collection[int | None], places: int) -> None:
        self._steps, self._places = steps, places
        self._clients: dict[Holder, _Holding] = {}

    def __len__(self) -> int:
        return len(self._clients)

    def missing(self, holder: Holder) -> list[int | None]:
        held = self._clients.get(holder, _Holding()).keys
        return [step for step in self._steps if step not in held]

    @contextmanager
    def held(self, holder: Holder) -> Iterator[Keys]:
        """The client has a place, and keeps it meanwhile. It is only kept afterwards for a key."""
        if holder not in self._clients:
            self._make_room(holder.client)
        holding = self._clients.setdefault(holder, _Holding())
        holding.requests += 1
        try:
            yield holding.keys
        finally:
            holding.requests, holding.last_used = holding.requests - 1, time.monotonic()
            if not holding.keys and not holding.requests:
                del self._clients[holder]

    def add(self, holder: Holder, step: int | None, key: Key) -> None:
        """While it is `held`. The first key stays, so nobody can replace another's."""
        self._clients[holder].keys.setdefault(step, key)

    def _make_room(self, client: str | None) -> None:
        # A client has one place, or it could crowd out the others.
        for earlier in [x for x in self._clients if client is not None and x.client == client]:
            if self._clients[earlier].requests:
                raise FullError
            del self._clients[earlier]
        if len(self._clients) < self._places:
            return
        idle = {name: each.last_used for name, each in self._clients.items() if not each.requests}
        oldest = min(idle, key=idle.__getitem__, default=None)
        if oldest is None or time.monotonic() - idle[oldest] < GRACE_SECONDS:
            raise FullError
        del self._clients[oldest]
