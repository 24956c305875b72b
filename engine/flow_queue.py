"""One flow's queue: in order of arrival, and one run at a time for each `key`."""

import heapq
from collections import OrderedDict
from collections.abc import Iterator
from itertools import count

from .runs import Ticket

RESUMING, FRESH, FROM_INSIDE = range(3)
"""The lanes. Only a root flow has the last, so that slowing its inside messages delays no device."""


class FlowQueue:
    def __init__(self) -> None:
        self.waiting = 0
        """The messages that have never started."""
        self._entries: dict[str, tuple[int, int, Ticket]] = {}  # order, lane, ticket
        self._lanes: list[list[tuple[int, str]]] = [[], [], []]
        self._order = count()
        self.arrivals: OrderedDict[str, Ticket] = OrderedDict()
        """Waiting messages that can expire or be pushed out, oldest first."""
        self.replays: OrderedDict[str, Ticket] = OrderedDict()
        """Those that a person sent back. They can expire again, but a full queue does not undo the replay."""
        self._holders: dict[str, str] = {}
        self._held_keys: dict[str, str] = {}
        self._behind_key: dict[str, OrderedDict[str, None]] = {}

    def __contains__(self, run: str) -> bool:
        return run in self._entries

    def tickets(self) -> Iterator[Ticket]:
        return (ticket for _, _, ticket in self._entries.values())

    def hold_key(self, key: str, run: str) -> None:
        self._holders[key], self._held_keys[run] = run, key

    def holder_of(self, key: str | None) -> str | None:
        return self._holders.get(key) if key else None

    def add(self, ticket: Ticket, lane: int) -> None:
        run, key = ticket.run, ticket.key
        self.remove(run)
        self._entries[run] = (next(self._order), lane, ticket)
        if not ticket.started:
            self.waiting += 1
            if not ticket.patient:
                (self.replays if ticket.replayed else self.arrivals)[run] = ticket
        if key and key not in self._holders:
            self.hold_key(key, run)
        if key and self._holders[key] != run:
            self._behind_key.setdefault(key, OrderedDict())[run] = None
        else:
            self._make_ready(run)

    def _make_ready(self, run: str) -> None:
        order, lane, _ = self._entries[run]
        heapq.heappush(self._lanes[lane], (order, run))

    def head(self, lane: int) -> Ticket | None:
        ready = self._lanes[lane]
        while ready:
            order, run = ready[0]
            if (entry := self._entries.get(run)) and entry[0] == order:
                return entry[2]
            heapq.heappop(ready)
        return None

    def remove(self, run: str) -> None:
        """Takes a run out of the queue. It keeps its key."""
        if (entry := self._entries.pop(run, None)) is None:
            return
        _, lane, ticket = entry
        self.head(lane)  # clears what was removed from the front, even while nothing starts
        if not ticket.started:
            self.waiting -= 1
            (self.replays if ticket.replayed else self.arrivals).pop(run, None)
        if ticket.key and (behind := self._behind_key.get(ticket.key)):
            behind.pop(run, None)
            if not behind:
                del self._behind_key[ticket.key]

    def forget(self, run: str) -> None:
        """The run has ended, so its key passes to the next in line."""
        self.remove(run)
        if (key := self._held_keys.pop(run, None)) is None:
            return
        del self._holders[key]
        if behind := self._behind_key.get(key):
            successor, _ = behind.popitem(last=False)
            if not behind:
                del self._behind_key[key]
            self.hold_key(key, successor)
            self._make_ready(successor)
